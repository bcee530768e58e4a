#include "random_worlds.h"

#include <gtest/gtest.h>

namespace crashbisect::workflow {
namespace {

// Too few to show a rate of 1%, which is the benchmark's job. Were that the true rate, 8 or more would come
// about once in a hundred seeds.
TEST(RandomWorlds, FewHaveAFalseClaimAndNearlyAllGetTheirAnswer) {
  const WorldsScore score = score_worlds(100'000, 300);
  EXPECT_LE(score.with_false_claim, 7) << score.misses;
  EXPECT_GE(score.answered, 0.93 * score.with_answer) << score.misses;
  EXPECT_GE(score.with_answer, 150);
}

TEST(RandomWorlds, TheCheckNoticesWhatIsUntrue) {
  Investigation played({.packages = {{.name = "widget", .bug = {4, 7}}}});
  const Summary right = played.run();
  const auto untrue_after = [&](const std::function<void(Answer&)>& change) {
    Summary wrong = right;
    change(*wrong.answer);
    return TruthCheck(played, wrong).false_claim();
  };
  EXPECT_EQ(untrue_after([](Answer&) {}), "");
  EXPECT_EQ(untrue_after([](Answer& answer) {
              answer.first_bad = Point{{AxisId("widget"), "1.5"}};
            }),
            "starts");
  EXPECT_EQ(untrue_after([](Answer& answer) { answer.pins = {"widget>=1.6"}; }), "pin");
  EXPECT_EQ(untrue_after([](Answer& answer) { answer.advice->install = {"widget==1.4"}; }), "advice");
}

}  // namespace
}  // namespace crashbisect::workflow

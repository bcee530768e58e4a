#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "scripted.h"

namespace crashbisect::engine {
namespace {

struct MatrixBench : Bench {
  MatrixBench() : Bench(Mode::run) { plan.recipe.matrix = {{.id = "lib", .values = {"1.0", "1.1"}}}; }
};

TEST(TrialHistory, ATrialCountsOnlyAfterThoseLaunchedBeforeIt) {
  TrialHistory history({});
  const TrialSpec spec;
  const std::int64_t slow = history.launch(spec);
  const std::int64_t quick = history.launch(spec);
  history.record({.observation = {.id = quick}}, {.kind = Outcome::crash});
  EXPECT_TRUE(history.find(spec)->counted.empty());
  history.record({.observation = {.id = slow}}, {});
  EXPECT_EQ(history.find(spec)->counted.size(), 2U);
}

TEST(Scheduler, AQuickHitDoesNotCancelTheSlowPassBeforeIt) {
  MatrixBench bench;
  bench.plan.recipe.matrix[0].values = {"1.0"};
  bench.plan.settings.until_hit = true;
  const Summary summary =
      bench.run([](int, const Launch& request) { return request.id == 1 ? passing(5) : segfault_in("bug"); });
  EXPECT_EQ(summary.cells.at(0).outcomes.at(Outcome::pass), 1);
}

TEST(Scheduler, AReleaseThatIsMerelySlowIsNoHang) {
  const Summary summary =
      MatrixBench().run([](int minor, const Launch&) { return passing(minor == 0 ? 1 : 20); });
  EXPECT_EQ(summary.cells.at(1).outcomes, (std::map<Outcome, int>{{Outcome::pass, 20}}));
}

TEST(Scheduler, AHangIsGivenItsFullTimeOnceAndThenCutShort) {
  MatrixBench bench;
  bench.plan.recipe.workload.timeout = 600;
  bench.plan.settings.jobs = 1;
  const Summary summary = bench.run([](int minor, const Launch&) { return passing(minor == 0 ? 1 : 1e9); });
  EXPECT_EQ(summary.cells.at(1).outcomes, (std::map<Outcome, int>{{Outcome::hang, 20}}));
  EXPECT_GT(summary.seconds, 600);
  EXPECT_LT(summary.seconds, 800);
}

TEST(Scheduler, ATraceOfASigtermInAPassIsCalledHarmless) {
  const Summary summary = MatrixBench().run([](int minor, const Launch&) {
    return Observation{.seconds = 1,
                       .errors = minor == 1 ? "*** SIGTERM received at time=1 on cpu 0 ***\n" : ""};
  });
  EXPECT_EQ(summary.cells.at(1).outcomes.at(Outcome::pass), 20);
  EXPECT_THAT(summary.notes, testing::ElementsAre(testing::ContainsRegex("lib=1.1.*harmless")));
}

TEST(Scheduler, ALostTrialIsRunAgainButNotForEver) {
  MatrixBench bench;
  const Summary summary = bench.run([&](int, const Launch&) {
    return bench.chance(0.3) ? Observation{.ending = Ending::lost} : passing();
  });
  EXPECT_EQ(summary.trials, 40);
  EXPECT_TRUE(summary.signatures.empty());
  EXPECT_THROW(MatrixBench().run([](int, const Launch&) { return Observation{.ending = Ending::lost}; }),
               Error);
}

TEST(Scheduler, ErrorsCountInTheRateOfAPointThatHasHit) {
  MatrixBench bench;
  const Summary summary = bench.run([](int minor, const Launch& request) {
    return minor == 1 && request.id % 10 == 0 ? segfault_in("bug")
                                              : Observation{.exit_code = 1, .seconds = 1};
  });
  EXPECT_EQ(summary.cells.at(0).rate.high, 1);
  EXPECT_LT(summary.cells.at(1).rate.high, 0.5);
}

TEST(Scheduler, HitsOnOneNodeOnlyAreFlaggedAsPossiblyHardware) {
  const auto notes_when = [](bool only_on_one) {
    return MatrixBench()
        .run([=](int, const Launch& request) {
          Observation seen = request.id % (only_on_one ? 2 : 3) == 0 ? segfault_in("bug") : passing();
          seen.node = request.id % 2 == 0 ? "n1" : "n2";
          return seen;
        })
        .notes;
  };
  EXPECT_THAT(notes_when(true), testing::ElementsAre(testing::HasSubstr("node n1")));
  EXPECT_THAT(notes_when(false), testing::IsEmpty());
}

}  // namespace
}  // namespace crashbisect::engine

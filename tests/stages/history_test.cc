#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <tuple>
#include <vector>

#include "model/redactor.h"
#include "play.h"

namespace crashbisect::engine {
namespace {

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

TEST(TrialHistory, ACancelledTrialNoLongerHoldsUpThoseAfterIt) {
  TrialHistory history({});
  const std::int64_t cancelled = history.launch({});
  history.record({.observation = {.id = history.launch({})}}, {});
  history.forget({}, cancelled);
  EXPECT_EQ(history.find({})->counted.size(), 1U);
}

TEST(TrialHistory, TrialsOfAnotherWorkloadOrOtherConditionsAreNeverPooled) {
  StageRig rig;
  const std::vector<TrialSpec> specs{
      {lib_at(1)}, {lib_at(1), {.jobs = 2}}, {lib_at(1), {}, {.files = {{"a.py", "pass"}}}}};
  for (const TrialSpec& spec : specs) rig.record(spec, passing());
  for (const TrialSpec& spec : specs) EXPECT_EQ(rig.history.find(spec)->counted.size(), 1U);
}

TEST(TrialHistory, ATrialThatWasStoredWithADigestIsPooledOnlyWithItsOwnWorkload) {
  StageRig rig;
  const TrialSpec spec{lib_at(1), {}, {.files = {{"a.py", "pass"}}}};
  rig.record({spec.point, {}, digest_of(spec.workload)}, passing());
  EXPECT_EQ(rig.history.find(spec)->counted.size(), 1U);
  rig.record(spec, passing());
  EXPECT_EQ(rig.history.find(spec)->counted.size(), 2U);
  EXPECT_EQ(rig.history.find({spec.point, {}, {.files = {{"a.py", "other"}}}}), nullptr);
  EXPECT_EQ(rig.history.find({spec.point}), nullptr);
}

TEST(Target, AnErrorIsNeitherAHitNorClean) {
  StageRig rig;
  for (const Observation& seen : {passing(), segfault_in("bug"), Observation{.exit_code = 1}})
    rig.record({}, seen);
  const PointCount count = count_trials_at(rig.history, {}, match_classes(rig.history, {}));
  EXPECT_EQ(std::tuple(count.trials, count.hits(), count.clean), std::tuple(3, 1, 1));
}

TEST(Target, TheTargetIsLearntAtTheBadEnd) {
  StageRig rig;
  rig.record({lib_at(15)}, segfault_in("bug"));
  rig.record({lib_at(3)}, heap_abort("F0101 00:00:00.000000 1 x.cc:1] Check failed: n > 0"));
  const Matching matching = match_classes(rig.history, {.kind = Target::Kind::learnt, .bad = lib_at(15)});
  EXPECT_THAT(matching.matches, testing::ElementsAre(Match::target, Match::other));
}

}  // namespace
}  // namespace crashbisect::engine

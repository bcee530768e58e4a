#include <gtest/gtest.h>

#include "engine/stages/stages.h"
#include "play.h"

namespace crashbisect::engine {
namespace {

Observation guard_saw(FaultKind kind, const std::string& freer, bool with_fault = true) {
  Observation seen = heap_abort("free(): corrupted heap");
  const Thread thread{.native_frames = {{"/lib/libc.so.6", "realloc"}, {"/env/libx.so", freer + "(int)"}}};
  seen.explanation = Explanation{.kind = kind, .seen = 1, .stacks = {{"free", thread}}, .size = 24};
  if (with_fault) seen.explanation->stacks.push_back({"fault", thread});
  return seen;
}

class ExplainStage : public testing::Test {
 protected:
  ExplainStage() { rig.plan.settings = {.mode = Mode::explain, .trials = 0}; }

  // The good point passes.
  Explanation explained(const std::function<Observation(const TrialSpec&)>& bad_point) {
    const auto world = [&](const TrialSpec& spec) {
      EXPECT_TRUE(spec.conditions.heap_guarded);
      return spec.point == rig.plan.bad ? bad_point(spec) : passing();
    };
    return rig.play(explain, world).findings.explanation.value();
  }

  StageRig rig;
};

TEST_F(ExplainStage, ItFindsTheDelaysThatShowTheErrorAndChecksTheGoodPoint) {
  const Explanation found = explained([](const TrialSpec& spec) {
    return spec.conditions.delays == "locks" ? guard_saw(FaultKind::double_free, "refresh") : passing();
  });
  EXPECT_EQ(found.kind, FaultKind::double_free);
  EXPECT_EQ(found.stacks[0].place, "refresh");
  EXPECT_EQ(found.seen, 3);
  EXPECT_LE(found.trials, 12);
  EXPECT_EQ(std::pair(found.good_seen, found.good_trials), std::pair(0, 4));
}

TEST_F(ExplainStage, ItStartsWithTheDelaysOfTheEarlierRunAndReportsTheUsualError) {
  rig.plan.earlier.conditions.delays = "malloc";
  int trials = 0;
  const Explanation found = explained([&](const TrialSpec& spec) {
    EXPECT_EQ(spec.conditions.delays, "malloc");
    return guard_saw(FaultKind::use_after_free, trials++ == 0 ? "rare" : "usual");
  });
  EXPECT_EQ(found.stacks[0].place, "usual");
  EXPECT_EQ(std::pair(found.seen, found.trials), std::pair(2, 3));
}

TEST_F(ExplainStage, DamageWithoutItsWriteIsTriedAgainWithThatSizeWatched) {
  const Explanation found = explained([](const TrialSpec& spec) {
    return guard_saw(FaultKind::use_after_free, "drop",
                     spec.conditions.amplifier == "env.CRASHBISECT_GUARD_SIZE=24");
  });
  EXPECT_EQ(found.stacks.back().role, "fault");
}

TEST_F(ExplainStage, AnErrorThatTheGoodPointHasTooIsCounted) {
  const auto everywhere = [](const TrialSpec&) { return guard_saw(FaultKind::double_free, "old"); };
  EXPECT_EQ(rig.play(explain, everywhere).findings.explanation.value().good_seen, 4);
}

TEST_F(ExplainStage, WithoutAGoodPointAnErrorIsTheCauseOnlyIfTheCrashShowsASignOfIt) {
  const auto is_cause_of = [](Observation crash, const std::string& library) {
    StageRig alone;
    alone.plan.settings = {.mode = Mode::explain, .trials = 0};
    alone.plan.good.clear();
    if (crash.fault) crash.threads[0].native_frames[0].module = library;
    const auto world = [&](const TrialSpec& spec) {
      return spec.conditions.heap_guarded ? guard_saw(FaultKind::overflow, "fill") : crash;
    };
    return alone.play(explain, world).findings.explanation.value().names_a_cause();
  };
  EXPECT_FALSE(is_cause_of(segfault_in("other"), "/env/liby.so"));
  EXPECT_TRUE(is_cause_of(segfault_in("other"), "/env/libx.so"));
  EXPECT_TRUE(is_cause_of(heap_abort("malloc(): corrupted top size"), ""));
  EXPECT_TRUE(is_cause_of(passing(), ""));
}

TEST_F(ExplainStage, ACrashOfAnotherKindIsGivenUpOnSoon) {
  const Explanation found = explained([](const TrialSpec&) { return segfault_in("null_pointer"); });
  EXPECT_EQ(found.kind, FaultKind::none);
  EXPECT_EQ(std::tuple(found.seen, found.failures, found.trials), std::tuple(0, 6, 6));
}

TEST_F(ExplainStage, AJobOfOneSecondThatNeverFailsGetsUnderAMinute) {
  EXPECT_EQ(explained([](const TrialSpec&) { return passing(1); }).trials, 45);
}

TEST_F(ExplainStage, TheUsersNumberOfTrialsHolds) {
  rig.plan.settings.trials = 70;
  EXPECT_EQ(explained([](const TrialSpec&) { return passing(10); }).trials, 70);
}

}  // namespace
}  // namespace crashbisect::engine

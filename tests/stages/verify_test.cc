#include <gtest/gtest.h>

#include <random>

#include "engine/stages/stages.h"
#include "play.h"

namespace crashbisect::engine {
namespace {

using VerifyWorld = std::function<Observation(const TrialSpec&)>;

// lib 1.15 crashes, and 1.16 is the candidate.
struct VerifyRig : StageRig {
  VerifyRig() { plan.settings = {.mode = Mode::verify, .verify = {.candidate = lib_at(16)}}; }

  Verdict verdict_in(const VerifyWorld& world) { return play(verify, world).findings.verdict.value(); }
};

VerifyWorld crashing_at(double bad_rate, double candidate_rate, unsigned seed = 1) {
  return [=, random = std::mt19937(seed)](const TrialSpec& spec) mutable {
    const double rate = minor_of(spec) == 15 ? bad_rate : candidate_rate;
    return std::bernoulli_distribution(rate)(random) ? segfault_in("Refresh") : passing();
  };
}

int times_called(VerdictStatus status, int runs, double bad_rate, double candidate_rate) {
  int times = 0;
  for (int seed = 0; seed < runs; ++seed)
    times += VerifyRig().verdict_in(crashing_at(bad_rate, candidate_rate, seed)).status == status;
  return times;
}

TEST(Verify, ACrashThatOnlyBecameRarerIsStillThere) {
  EXPECT_GE(times_called(VerdictStatus::still_there, 1000, 0.3, 0.05), 995);
  EXPECT_GE(times_called(VerdictStatus::still_there, 100, 0.03, 0.01), 98);
}

TEST(Verify, ARealFixIsCalledFixed) {
  EXPECT_GE(times_called(VerdictStatus::fixed, 50, 0.3, 0), 49);
  EXPECT_GE(times_called(VerdictStatus::fixed, 5, 0.03, 0), 4);
  const Verdict verdict = VerifyRig().verdict_in(crashing_at(1, 0));
  EXPECT_EQ(verdict.at_candidate.clean, 152);
  EXPECT_LE(verdict.excluded_rate, 0.03);
}

TEST(Verify, ASureCrashIsTriedLessOftenThanTheCandidate) {
  VerifyRig rig;
  rig.plan.earlier = {.hits = 30, .trials = 30};
  const Verdict verdict = rig.verdict_in(crashing_at(1, 0));
  EXPECT_EQ(verdict.status, VerdictStatus::fixed);
  EXPECT_EQ(verdict.at_bad.trials, 20);
}

TEST(Verify, PassesProveNothingOnceTheBadPointStopsCrashing) {
  for (const int crashing_trials : {0, 6, 280}) {
    VerifyRig rig;
    rig.plan.settings.jobs = 8;
    int trials = 0;
    const Verdict verdict = rig.verdict_in([&](const TrialSpec& spec) {
      return ++trials <= crashing_trials && minor_of(spec) == 15 ? segfault_in("Refresh") : passing();
    });
    EXPECT_EQ(verdict.status, VerdictStatus::inconclusive) << crashing_trials;
    EXPECT_EQ(verdict.obstacle, VerdictObstacle::bad_point_quiet) << crashing_trials;
  }
}

TEST(Verify, AnotherCrashIsNoFix) {
  const Verdict verdict = VerifyRig().verdict_in([](const TrialSpec& spec) {
    return minor_of(spec) == 15 ? segfault_in("Refresh")
                                : Observation{.ending = Ending::signaled, .signal = SIGFPE};
  });
  EXPECT_EQ(verdict.status, VerdictStatus::other_crash);
  EXPECT_EQ(verdict.detail, "SIGFPE");
}

TEST(Verify, ASegfaultInAnotherPlaceIsNotTheBug) {
  const Verdict verdict = VerifyRig().verdict_in(
      [](const TrialSpec& spec) { return segfault_in(minor_of(spec) == 15 ? "Refresh" : "Other"); });
  EXPECT_EQ(verdict.status, VerdictStatus::other_crash);
  EXPECT_EQ(verdict.at_candidate.hits, 0);
}

TEST(Verify, ACandidateThatOftenEndsInAnErrorIsNotFixedUnlessTheBadPointHasThatToo) {
  for (const bool at_both : {false, true}) {
    std::mt19937 random(1);
    const Verdict verdict = VerifyRig().verdict_in([&](const TrialSpec& spec) {
      const bool is_bad = minor_of(spec) == 15;
      if ((at_both || !is_bad) && std::bernoulli_distribution(0.6)(random))
        return Observation{.exit_code = 1};
      return is_bad ? segfault_in("Refresh") : passing();
    });
    EXPECT_EQ(verdict.status, at_both ? VerdictStatus::fixed : VerdictStatus::other_crash);
  }
}

TEST(Verify, ACandidateThatOnlyFailsIsNotFixed) {
  const Verdict verdict = VerifyRig().verdict_in([](const TrialSpec& spec) {
    return minor_of(spec) == 15 ? segfault_in("Refresh") : Observation{.exit_code = 1};
  });
  EXPECT_EQ(verdict.obstacle, VerdictObstacle::candidate_broken);
  EXPECT_EQ(verdict.at_candidate.trials, 5);
}

TEST(Verify, AmplifiedPassesDoNotStandInForPlainOnes) {
  const auto status_if = [](bool plain_crashes, bool amplified_crashes) {
    VerifyRig rig;
    rig.plan.earlier.conditions.delays = "free";
    const Verdict verdict = rig.verdict_in([&](const TrialSpec& spec) {
      const bool amplified = !spec.conditions.delays.empty();
      const bool crashes = minor_of(spec) == 15 ? amplified : amplified ? amplified_crashes : plain_crashes;
      return crashes ? segfault_in("Refresh") : passing();
    });
    EXPECT_TRUE(verdict.status != VerdictStatus::fixed || verdict.at_candidate.clean >= 152);
    return verdict.status;
  };
  EXPECT_EQ(status_if(true, false), VerdictStatus::still_there);
  EXPECT_EQ(status_if(false, true), VerdictStatus::still_there);
  EXPECT_EQ(status_if(false, false), VerdictStatus::fixed);
}

TEST(Verify, ARunThatIsCutShortHasNoVerdict) {
  VerifyRig rig;
  for (int turn = 0; turn < 50; ++turn) {
    rig.record({lib_at(15)}, segfault_in("Refresh"));
    rig.record({lib_at(16)}, passing());
  }
  const Conclusion conclusion = verify({rig.plan, rig.history, {.stopped = true}});
  EXPECT_FALSE(conclusion.complete());
  EXPECT_EQ(conclusion.findings.verdict->obstacle, VerdictObstacle::unfinished);
}

}  // namespace
}  // namespace crashbisect::engine

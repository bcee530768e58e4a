// What the bisect stage claims, and what it counts as clean.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "engine/stages/stages.h"
#include "play.h"

namespace crashbisect::engine {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

struct Claims : testing::Test, StageRig {
  int trials_at(int minor) { return static_cast<int>(history.find({lib_at(minor)})->counted.size()); }
};

Observation sure_from_nine(const TrialSpec& spec) {
  return minor_of(spec) >= 9 ? segfault_in("bug") : passing();
}

Observation raising(const std::string& exception) {
  return {.exit_code = 1,
          .seconds = 1,
          .errors = "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\n" + exception +
                    ": no\n"};
}

TEST_F(Claims, TheSafeSideIsConfirmedBelowASureCrashTooWithTheBadSideTriedAmongItsTrials) {
  const Answer answer = *play(bisect, sure_from_nine).answer;
  EXPECT_TRUE(answer.confirmed);
  EXPECT_LE(answer.excluded_rate, 0.05);
  EXPECT_EQ(trials_at(8), 100);
  EXPECT_GE(trials_at(9), 8);
}

TEST_F(Claims, QuickStopsAtTheEdgeAndEarnsNoPin) {
  plan.settings.quick = true;
  const Answer answer = *play(bisect, sure_from_nine).answer;
  EXPECT_EQ(answer.first_bad, lib_at(9));
  EXPECT_FALSE(answer.confirmed);
  EXPECT_THAT(answer.pins, IsEmpty());
  EXPECT_LE(history.finished(), 13);
  plan.settings.quick = false;
  const Conclusion going_on = bisect({plan, history});
  EXPECT_EQ(going_on.batch->activity, Activity::confirming);
  EXPECT_THAT(kinds_of(going_on.announcements), ElementsAre(NoteKind::edge_found));
}

TEST_F(Claims, AConfirmationThatWouldTakeHoursIsLeftOutUntilItIsAskedFor) {
  const auto slow = [](const TrialSpec& spec) {
    return minor_of(spec) >= 9 ? segfault_in("bug") : passing(600);
  };
  const Conclusion first = play(bisect, slow);
  EXPECT_THAT(kinds_of(first.notes), Contains(NoteKind::confirmation_too_slow));
  EXPECT_THAT(first.answer->pins, IsEmpty());
  plan.settings.exclude_rate = 0.05;
  EXPECT_THAT(play(bisect, slow).answer->pins, ElementsAre("lib<1.9"));
}

TEST_F(Claims, AnEdgeThatIsSettledOutlastsTheBudget) {
  plan.settings.quick = true;
  play(bisect, sure_from_nine);
  plan.settings.quick = false;
  const Answer answer = *bisect({plan, history, {.stopped = true}}).answer;
  EXPECT_EQ(std::pair(answer.status, answer.confirmed), std::pair(Status::found, false));
}

TEST_F(Claims, AnErrorThatOnlyTheBadSideRaisesIsTheBug) {
  const Conclusion conclusion = play(bisect, [](const TrialSpec& spec) {
    return minor_of(spec) >= 9 ? raising("pyo3_runtime.PanicException") : passing();
  });
  EXPECT_EQ(conclusion.answer->first_bad, lib_at(9));
  EXPECT_THAT(kinds_of(conclusion.notes), Contains(NoteKind::error_is_target));
}

TEST_F(Claims, ABadEndThatCannotImportIsSoonGivenUpWithTheFlagToUse) {
  const Conclusion conclusion = play(bisect, [](const TrialSpec& spec) {
    return minor_of(spec) == 15 ? raising("ImportError") : passing();
  });
  EXPECT_EQ(conclusion.answer->status, Status::inconclusive);
  EXPECT_THAT(conclusion.notes,
              Contains(make_note(NoteKind::bad_end_raises, "ImportError: no", "exception=ImportError")));
  EXPECT_LT(history.finished(), 50);
}

TEST_F(Claims, AnErrorInEveryReleaseIsNoBug) {
  EXPECT_EQ(play(bisect, [](const TrialSpec&) { return raising("NameError"); }).answer->status,
            Status::inconclusive);
}

TEST_F(Claims, ARunThatSkipsTheCrashingTestIsNotCleanButOneThatSkipsAnotherIs) {
  const Answer answer =
      *play(bisect, [](const TrialSpec& spec) {
         Observation seen = sure_from_nine(spec);
         if (minor_of(spec) >= 9) seen.threads[0].python_frames = {{"/src/test_a.py", 3, "test_crash"}};
         if (minor_of(spec) < 9)
           seen.skipped_tests = {minor_of(spec) >= 7 ? "test_a.py::test_crash" : "test_a.py::test_other"};
         return seen;
       }).answer;
  EXPECT_EQ(answer.status, Status::range);
  EXPECT_EQ(answer.last_good, lib_at(6));
}

TEST_F(Claims, AHangThatIsNotTheBugIsMentioned) {
  const Conclusion conclusion = play(bisect, [&](const TrialSpec& spec) {
    return history.finished() == 50 ? Observation{.ending = Ending::timed_out, .seconds = 9}
                                    : sure_from_nine(spec);
  });
  EXPECT_THAT(kinds_of(conclusion.notes), Contains(NoteKind::other_hang));
}

TEST_F(Claims, AYankedReleaseIsTriedOnlyAtTheEdgeAndIsNeverWhatAPinInstalls) {
  plan.axes[0].yanked = {"1.3", "1.8", "1.9"};
  const Conclusion conclusion = play(bisect, sure_from_nine);
  EXPECT_EQ(conclusion.answer->first_bad, lib_at(9));
  EXPECT_THAT(conclusion.notes, Contains(make_note(NoteKind::yanked_release, "lib", "1.9")));
  EXPECT_EQ(history.find({lib_at(3)}), nullptr);
  EXPECT_GE(trials_at(7), 100);
}

TEST_F(Claims, APinTakesItsFollowersAlong) {
  plan.recipe.follow = {{"front", "lib"}};
  history.locks[lib_at(8)] = {.entries = {{.name = "front", .version = "2.8"}}};
  EXPECT_THAT(play(bisect, sure_from_nine).answer->pins, ElementsAre("lib<1.9 front<=2.8"));
}

TEST_F(Claims, ASearchForAFixTriesTheNextReleaseFirstAndTheNewestBeforeItPins) {
  std::swap(plan.good, plan.bad);
  const auto world = [](const TrialSpec& spec) {
    return minor_of(spec) == 0    ? segfault_in("bug")
           : minor_of(spec) == 21 ? raising("ImportError")
                                  : passing();
  };
  const Lookup newer = *play(bisect, world).lookup;
  EXPECT_EQ(history.entries().at(1).spec.point, lib_at(1));
  history.lookups[newer] = {.versions = {"1.1", "1.15", "1.20", "1.21"}};
  const Conclusion conclusion = play(bisect, world);
  EXPECT_THAT(conclusion.answer->pins, ElementsAre("lib>=1.1,<=1.20"));
  EXPECT_THAT(kinds_of(conclusion.notes), Contains(NoteKind::latest_untestable));
}

TEST_F(Claims, APreloadThatIsRefusedIsExplainedAndTheSearchGoesOnWithoutIt) {
  plan.recipe.workload.preload = {"jax"};
  const Conclusion conclusion = play(bisect, [](const TrialSpec& spec) {
    return spec.conditions.preloaded ? Observation{.ending = Ending::unsupported, .reason = "threads run"}
                                     : sure_from_nine(spec);
  });
  EXPECT_EQ(conclusion.answer->first_bad, lib_at(9));
  EXPECT_THAT(conclusion.notes, Contains(make_note(NoteKind::preload_refused, "threads run")));
}

TEST_F(Claims, PreloadedTrialsSteerButOnlyPlainOnesConfirm) {
  plan.recipe.workload.preload = {"jax"};
  const Conclusion conclusion = play(bisect, [](const TrialSpec& spec) {
    Observation seen = sure_from_nine(spec);
    seen.seconds /= spec.conditions.preloaded ? 5 : 1;
    return seen;
  });
  EXPECT_TRUE(conclusion.conditions.preloaded);
  EXPECT_EQ(trials_at(8), 100);
}

TEST_F(Claims, SlowAmplifiedPassesDoNotMakeTheConfirmationLookTooSlow) {
  history.amplifier = Conditions{.delays = "free"};
  const Conclusion conclusion = play(bisect, [](const TrialSpec& spec) {
    return minor_of(spec) >= 9 ? segfault_in("bug") : passing(spec.conditions.delays.empty() ? 1 : 20);
  });
  EXPECT_TRUE(conclusion.answer->confirmed);
}

}  // namespace
}  // namespace crashbisect::engine

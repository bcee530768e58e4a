#include <gtest/gtest.h>

#include "engine/stages/stages.h"
#include "play.h"

namespace crashbisect::engine {
namespace {

// Every `period`th plain trial crashes, the first among them, and every trial with delays after `free`.
Conclusion catch_with(StageRig& rig, int period, size_t threads) {
  rig.plan.settings.mode = Mode::diagnose;
  rig.plan.settings.auto_amplify = true;
  int plain = 0;
  return rig.play(catch_crash, [&](const TrialSpec& spec) {
    const bool hits =
        spec.conditions.delays == "free" || (spec.conditions == Conditions{} && plain++ % period == 0);
    if (!hits) return Observation{.seconds = 1};
    return Observation{
        .ending = Ending::signaled, .signal = 11, .seconds = 1, .threads = std::vector<Thread>(threads)};
  });
}

TEST(Catching, ASureCrashTakesThreeTrials) {
  StageRig rig;
  EXPECT_EQ(catch_with(rig, 1, 4).conditions.delays, "");
  EXPECT_EQ(rig.history.finished(), 3);
}

TEST(Catching, AFlakyCrashIsAmplifiedAlthoughTheFirstTrialHit) {
  StageRig rig;
  EXPECT_EQ(catch_with(rig, 8, 4).conditions.delays, "free");
}

TEST(Catching, ACrashInTheOnlyThreadIsNotAmplified) {
  StageRig rig;
  EXPECT_EQ(catch_with(rig, 8, 1).conditions.delays, "");
  EXPECT_EQ(rig.history.finished(), 17);
}

}  // namespace
}  // namespace crashbisect::engine

#include "model/delays.h"

#include <unistd.h>

#include "trials.h"

namespace crashbisect::trial {
namespace {

class Delays : public testing::Test {
 protected:
  Launch delayed(const std::string& scenario, const std::string& mode = "free") {
    Launch launch = command_trial({TRIAL_ALLOCATING, scenario});
    launch.delays = mode;
    launch.shared_folder = cache_.path();
    launch.trace = false;
    launch.timeout = 50;
    return launch;
  }

  TempDir cache_;
};

TEST_F(Delays, OnlyWorkerThreadsSleepUnlessTheModeSaysOtherwise) {
  EXPECT_EQ(observe(delayed("sleeps", "")).output, "worker ran\nmain ran\n");
  EXPECT_EQ(observe(delayed("sleeps", "free")).output, "worker slept\nmain ran\n");
  EXPECT_EQ(observe(delayed("sleeps", "malloc")).output, "worker slept\nmain ran\n");
  EXPECT_EQ(observe(delayed("sleeps", "all-threads")).output, "worker slept\nmain slept\n");
}

TEST_F(Delays, ACorrectProgramThatForksAmongThreadsPassesInEveryMode) {
  for (const std::string& mode : delay_modes()) {
    const Observation seen = observe(delayed("forks", mode));
    EXPECT_EQ(seen.ending, Ending::exited) << mode;
    EXPECT_EQ(seen.output + seen.errors, "") << mode;
  }
}

// A million sleeps of a millisecond each would take a quarter of an hour.
TEST_F(Delays, AJobThatFreesAllTheTimeStillEnds) {
  EXPECT_EQ(observe(delayed("churn", "free-unlock")).ending, Ending::exited);
}

TEST_F(Delays, ABusyLoopDoesNotTakeTheSleepsOfCodeThatSeldomRuns) {
  const std::vector<std::string> sleeps = split(observe(delayed("churn-first", "call-sites")).output, ' ');
  // About 30 are expected among the loop's six million calls, and 64 among the 128 that follow.
  EXPECT_LT(std::stoi(sleeps.at(0)), 100);
  EXPECT_GT(std::stoi(sleeps.at(1)), 30);
}

TEST_F(Delays, TheyReachAProgramThatTheJobStartsAndKeepTheUsersPreload) {
  Launch launch = delayed("");
  launch.argv = {"sh", "-c", "echo ${LD_PRELOAD##*:}; " TRIAL_ALLOCATING " sleeps"};
  launch.variables["LD_PRELOAD"] = "libm.so.6";
  EXPECT_EQ(observe(launch).output, "libm.so.6\nworker slept\nmain ran\n");
}

TEST_F(Delays, TheyWorkWhereTheCacheCannotServe) {
  for (const std::string& folder : {cache_.path().string() + "/a space", std::string("/proc/none")}) {
    Launch launch = delayed("sleeps");
    launch.shared_folder = folder;
    const Observation seen = observe(launch);
    EXPECT_EQ(seen.output + seen.errors, "worker slept\nmain ran\n") << folder;
  }
}

TEST_F(Delays, AnotherUserCanLoadThem) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can run a trial as another user";
  Launch launch = delayed("");
  launch.argv = {"grep", "-c", "-m1", "libcrashbisect-delays", "/proc/self/maps"};
  launch.user = "nobody";
  EXPECT_EQ(observe(launch).output, "1\n");
}

TEST_F(Delays, ACrashHasTheSameStackWithThemAndWithout) {
  const auto stack_under = [this](const std::string& mode) {
    Launch launch = delayed("bad-free", mode);
    launch.trace = true;
    return observe(launch).threads.at(0).native_frames;
  };
  EXPECT_EQ(stack_under("free"), stack_under(""));
}

TEST_F(Delays, AVariableCanNameTheMode) {
  Launch launch = delayed("sleeps", "");
  launch.variables[delay_mode_variable] = "free";
  EXPECT_EQ(observe(launch).output, "worker slept\nmain ran\n");
}

TEST_F(Delays, AnUnknownModeFailsTheTrial) {
  const Observation seen = observe(delayed("sleeps", "often"));
  EXPECT_EQ(seen.ending, Ending::failed);
  EXPECT_THAT(seen.reason, HasSubstr("no delay mode 'often'"));
}

TEST(InjectedLibraries, NeedNoVersionOfGlibc) {
  int libraries = 0;
  for (const EmbeddedFile& file : embedded_files()) {
    if (!file.name.ends_with(".so")) continue;
    ++libraries;
    // The section in which a library lists the symbol versions that it needs.
    EXPECT_FALSE(contains(file.content, ".gnu.version_r")) << file.name;
  }
  EXPECT_GT(libraries, 0);
}

}  // namespace
}  // namespace crashbisect::trial

#include "trial/worker/deadlines.h"

#include <cmath>

#include "trials.h"

namespace crashbisect::trial {
namespace {

Activity idle_cpu() { return {}; }

// One thread, which wakes and uses the CPU so much between any two samples.
std::function<Activity()> steady_use(long long wakes, double cpu_seconds, bool leads) {
  return [=, total = Activity{}]() mutable {
    total.cpu_seconds += cpu_seconds;
    const long long count = total.threads[1].wakes + wakes;
    total.threads[1] = {.wakes = count, .writes = count, .leads = leads};
    return total;
  };
}

// How a job ends under `survive` if it prints `line` at every sample, with any # replaced by a count.
Ending printing_ending(const std::string& line, bool from_main_thread, double stall = 0) {
  Deadlines deadlines({.stall = stall, .survive = 600}, steady_use(5, 0.001, from_main_thread));
  for (int count = 100;; ++count) {
    const double now = deadlines.next();
    deadlines.saw_output(now, replace_all(line, "#", std::to_string(count)));
    if (const auto ending = deadlines.check(now)) return *ending;
  }
}

// Lets time pass from one deadline to the next, with no output.
std::pair<Ending, double> silent_ending(Deadlines deadlines) {
  while (true) {
    const double now = deadlines.next();
    if (const auto ending = deadlines.check(now)) return {*ending, now};
  }
}

TEST(Deadlines, WithoutLimitsNothingIsDue) {
  Deadlines deadlines({}, idle_cpu);
  EXPECT_TRUE(std::isinf(deadlines.next()));
  EXPECT_EQ(deadlines.check(1e9), std::nullopt);
}

TEST(Deadlines, OutputPutsOffAStallButNotATimeout) {
  Deadlines deadlines({.timeout = 60, .stall = 20}, idle_cpu);
  deadlines.saw_output(15, "step\n");
  EXPECT_EQ(silent_ending(deadlines), std::pair(Ending::stalled, 35.0));
  deadlines.saw_output(33, "step\n");
  deadlines.saw_output(50, "step\n");
  EXPECT_EQ(silent_ending(deadlines), std::pair(Ending::timed_out, 60.0));
  EXPECT_EQ(deadlines.longest_silence(60), 18);
}

TEST(Deadlines, ADeadlockDoesNotSurvive) {
  Deadlines deadlines({.survive = 600}, idle_cpu);
  deadlines.saw_output(100, "step\n");
  EXPECT_EQ(silent_ending(deadlines), std::pair(Ending::stalled, 600.0));
}

TEST(Deadlines, LateOutputOrComputingIsProgress) {
  EXPECT_EQ(printing_ending("step #\n", true), Ending::survived);
  EXPECT_EQ(printing_ending("step #\n", false), Ending::survived);
  EXPECT_EQ(printing_ending(".", true), Ending::survived);
  EXPECT_EQ(printing_ending("saved\n", true), Ending::survived);
  const Deadlines computing({.timeout = 600, .survive = 600}, steady_use(0, 1, false));
  EXPECT_EQ(silent_ending(computing), std::pair(Ending::survived, 600.0));
}

TEST(Deadlines, AStallLimitIsTheTestOfProgressWhereThereIsOne) {
  Deadlines deadlines({.stall = 500, .survive = 600}, idle_cpu);
  deadlines.check(100);
  deadlines.saw_output(200, "step 1\n");
  EXPECT_EQ(silent_ending(deadlines).first, Ending::survived);
}

TEST(Deadlines, AParentThatWaitsForACrashedChildIsNotWaitedForForever) {
  Deadlines unlimited({}, idle_cpu);
  unlimited.saw_crash(100, {});
  unlimited.saw_crash(110, {});
  EXPECT_EQ(silent_ending(unlimited), std::pair(Ending::stalled, 130.0));
  Deadlines limited({.timeout = 500}, idle_cpu);
  limited.saw_crash(100, {});
  EXPECT_EQ(silent_ending(limited), std::pair(Ending::timed_out, 500.0));
}

TEST(Deadlines, AHeartbeatIsNoProgress) {
  for (const double stall : {0, 60}) {
    for (const char* line : {"", "heartbeat #\n", "[12:00:01.#] at step 41\n", "up for #s\n"})
      EXPECT_EQ(printing_ending(line, false, stall), Ending::stalled) << line;
    EXPECT_EQ(printing_ending("waiting for workers\n", true, stall), Ending::stalled);
  }
}

TEST(Deadlines, AJobThatComputesSilentlyAfterAChildsCrashGoesOn) {
  Deadlines deadlines({}, steady_use(0, 1, true));
  deadlines.saw_crash(0, {});
  while (deadlines.next() < 1000) ASSERT_EQ(deadlines.check(deadlines.next()), std::nullopt);
}

TEST(Deadlines, OnlyABlockedJobIsIdle) {
  Deadlines blocked({.timeout = 100, .idle = 10}, steady_use(200, 0.004, true));
  blocked.saw_output(3, "step\n");
  EXPECT_EQ(silent_ending(blocked), std::pair(Ending::stalled, 13.0));
  EXPECT_TRUE(blocked.is_idle(13));
  Deadlines slow({.timeout = 100, .idle = 10}, steady_use(0, 1, true));
  EXPECT_EQ(silent_ending(slow), std::pair(Ending::timed_out, 100.0));
  slow.check(100);
  EXPECT_FALSE(slow.is_idle(100));
}

TEST(RunningClock, LeavesOutTheTimeThatWeOrTheJobWereStopped) {
  RunningClock clock(50);
  clock.advance(50.125, false);
  clock.advance(50.25, true);
  EXPECT_EQ(clock.seconds(), 0.125);
  clock.advance(4000, false);
  EXPECT_EQ(clock.seconds(), 0.125 + RunningClock::tick);
}

}  // namespace
}  // namespace crashbisect::trial

#include "trial/worker/deadlines.h"

#include <cmath>

#include "trials.h"

namespace crashbisect::trial {
namespace {

double idle_cpu() { return 1; }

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
  deadlines.saw_output(15);
  EXPECT_EQ(silent_ending(deadlines), std::pair(Ending::stalled, 35.0));
  deadlines.saw_output(33);
  deadlines.saw_output(50);
  EXPECT_EQ(silent_ending(deadlines), std::pair(Ending::timed_out, 60.0));
  EXPECT_EQ(deadlines.longest_silence(60), 18);
}

TEST(Deadlines, ADeadlockDoesNotSurvive) {
  Deadlines deadlines({.survive = 600}, idle_cpu);
  deadlines.saw_output(100);
  EXPECT_EQ(silent_ending(deadlines), std::pair(Ending::stalled, 600.0));
}

TEST(Deadlines, LateOutputOrComputingIsProgress) {
  Deadlines printing({.survive = 600}, idle_cpu);
  printing.check(printing.next());
  printing.saw_output(590);
  EXPECT_EQ(silent_ending(printing).first, Ending::survived);
  const Deadlines computing({.timeout = 600, .survive = 600}, [used = 0.0]() mutable { return ++used; });
  EXPECT_EQ(silent_ending(computing), std::pair(Ending::survived, 600.0));
}

TEST(Deadlines, AStallLimitIsTheTestOfProgressWhereThereIsOne) {
  Deadlines deadlines({.stall = 500, .survive = 600}, idle_cpu);
  deadlines.saw_output(200);
  EXPECT_EQ(silent_ending(deadlines).first, Ending::survived);
}

TEST(Deadlines, AParentThatWaitsForACrashedChildIsNotWaitedForForever) {
  Deadlines unlimited({}, idle_cpu);
  unlimited.saw_crash(100);
  unlimited.saw_crash(110);
  EXPECT_EQ(silent_ending(unlimited), std::pair(Ending::stalled, 130.0));
  Deadlines limited({.timeout = 500}, idle_cpu);
  limited.saw_crash(100);
  EXPECT_EQ(silent_ending(limited), std::pair(Ending::timed_out, 500.0));
}

}  // namespace
}  // namespace crashbisect::trial

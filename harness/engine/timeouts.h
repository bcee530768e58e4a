// How long a trial may take before it is a hang.
#pragma once

#include "engine/history/trial_history.h"

namespace crashbisect::engine {

struct TimeLimit {
  double seconds = 0;  // 0 is none
  // We chose it ourselves. Running into it counts as a hang only once a trial at the same point has hung
  // with more time, which the next ones there are given.
  bool tentative = false;
};

// `entry` is the point's, or null if nothing has run there.
TimeLimit time_limit(const Recipe& recipe, const TrialHistory& history, const PointHistory* entry);

}  // namespace crashbisect::engine

// The strategy of `run`: the same number of trials at every point.
#pragma once

#include "engine/scheduler.h"

namespace crashbisect::engine {

// Returns whether every point got its trials.
bool run_matrix(Scheduler& scheduler, const TargetRule& rule);

}  // namespace crashbisect::engine

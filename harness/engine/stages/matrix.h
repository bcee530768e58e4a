// The strategy of `run`: the same number of trials at every point.
#pragma once

#include "engine/scheduler.h"

namespace crashbisect {

// Returns whether every point got its trials.
bool run_matrix(Lab& lab, const Aim& aim);

}  // namespace crashbisect

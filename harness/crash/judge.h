// Classifies a trial from what its worker observed.
#pragma once

#include "model/event.h"
#include "model/trial.h"

namespace crashbisect::crash {

// The trial's outcome and, unless it passed, its signature and stacks. `owner` is left empty.
// Not for trials that failed to start, were cancelled or were lost.
Event judge(const Observation& observation);

}  // namespace crashbisect::crash

// One trial, from its request to its observation.
#pragma once

#include "model/launch.h"
#include "trial/worker/supervisor.h"

namespace crashbisect::trial {

// Throws nothing. When it returns, the trial's processes and folder are gone.
Observation run_requested_trial(Launch request, WorkerState& worker);

}  // namespace crashbisect::trial

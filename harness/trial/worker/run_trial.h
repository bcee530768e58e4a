// The steps of one trial on a worker.
#pragma once

#include "model/launch.h"
#include "trial/worker/supervisor.h"

namespace crashbisect::trial {

// Prepares the trial, runs its reset and its command, and cleans up. Never throws.
Observation run_requested_trial(Launch request, WorkerState& worker);

}  // namespace crashbisect::trial

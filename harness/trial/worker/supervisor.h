// Runs one command to its end, and ends all that it started.
#pragma once

#include <string>

#include "base/process.h"
#include "model/launch.h"
#include "trial/worker/channel.h"
#include "trial/worker/children.h"
#include "trial/worker/confinement.h"
#include "trial/worker/signals.h"

namespace crashbisect::trial {

// What outlasts a trial.
struct WorkerState {
  WorkerSignals& signals;
  Channel& channel;
  Children children{};
  std::string oom_file{};
  bool spent = false;  // a process can't be killed, so no further trial would start clean
};

// Of the request it heeds argv, variables, cwd, the times and `trace`. Throws Error if it can't be started.
Observation supervise(const Launch& request, const Confinement& confinement, WorkerState& worker);

}  // namespace crashbisect::trial

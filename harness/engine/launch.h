// Binds a trial's Launch to this machine: its environment, our variables, the script's snapshot and the
// secrets.
#pragma once

#include "base/files.h"
#include "base/secrets.h"
#include "engine/history/trial_history.h"
#include "env/installer.h"
#include "model/launch.h"

namespace crashbisect::engine {

// Under the run's folder.
inline constexpr std::string_view snapshot_folder = "workload";

// `snapshot` is the folder that holds the script as it was when the run began. `environment` is null where
// none is needed. The caller sets the id, and may shorten the timeout.
Launch make_request(const Plan& plan, const TrialSpec& spec, const env::Environment* environment,
                    const fs::path& snapshot, const SecretMask& secrets);

// How long a trial may take before it is a hang.
struct TimeLimit {
  double seconds = 0;  // 0 is none
  // We chose it ourselves. Running into it counts as a hang only once a trial at the same point has hung
  // with more time, which the next ones there are given.
  bool tentative = false;
  double idle = 0;  // see Launch::idle
};

TimeLimit time_limit(const Plan& plan, const TrialHistory& history, const TrialSpec& spec);

}  // namespace crashbisect::engine

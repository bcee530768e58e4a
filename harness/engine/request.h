// From a point to the exact command, variables and limits of its trials.
#pragma once

#include <optional>

#include "base/files.h"
#include "base/secrets.h"
#include "engine/ledger.h"
#include "env/installer.h"

namespace crashbisect {

// Under the run's folder.
inline constexpr std::string_view snapshot_folder = "workload";

// Whether points need an environment built, as all do but a wrapped command that runs as it is.
bool needs_environment(const Plan& plan);

// The name of a recipe's script or code in the trial's folder, or "".
std::string script_name(const Workload& workload);

// `snapshot` is the folder that holds the script as it was when the run began. `environment` is null where
// none is needed. The id and the timeout are left for the caller.
TrialRequest make_request(const Plan& plan, const Probe& probe, const Environment* environment,
                          const fs::path& snapshot, const SecretMask& secrets);

}  // namespace crashbisect

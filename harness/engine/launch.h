// From a point to the exact command, variables and limits of its trials.
#pragma once

#include <optional>

#include "base/files.h"
#include "base/secrets.h"
#include "engine/history/trial_history.h"
#include "env/installer.h"

namespace crashbisect::engine {

// Under the run's folder.
inline constexpr std::string_view snapshot_folder = "workload";

// `snapshot` is the folder that holds the script as it was when the run began. `environment` is null where
// none is needed. The id and the timeout are left for the caller.
Launch make_request(const Plan& plan, const TrialSpec& spec, const env::Environment* environment,
                    const fs::path& snapshot, const SecretMask& secrets);

}  // namespace crashbisect::engine

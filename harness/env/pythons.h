// Finds, installs and shares Python interpreters. Toolbox caches the results.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "env/toolbox.h"

namespace crashbisect::env {

// Programs that may be Python `version` ("3", "3.9", "3.9.18"), the best first: PATH, version managers'
// folders, the tools folder, and last the managers' shims, which are slow and often lead nowhere.
std::vector<std::string> python_candidates(const std::string& version, const std::string& tools);

// `wanted` and `unpatched` are as in EnvironmentSpec. Throws UserError for a path that is no Python.
std::optional<Interpreter> find_interpreter(const std::string& wanted, const InstallerOptions& options,
                                            bool unpatched);
// Installs it into the tools folder: through uv, else from conda-forge. Throws MissingPython if neither has
// it, and Error if the channel fails.
void provide_interpreter(const std::string& version, Toolbox& toolbox, bool unpatched);
// The interpreter itself if every user can run it, else a copy that they can.
Interpreter share_interpreter(const Interpreter& python, const std::string& cache);

}  // namespace crashbisect::env

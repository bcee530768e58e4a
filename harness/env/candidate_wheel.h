// A wheel or a checkout that the user wants tried, as a build that a package's axis can select.
#pragma once

#include <map>
#include <string>

#include "env/installer.h"

namespace crashbisect::env {

// Keeps a copy of the wheel in the cache, so that a later rebuild doesn't change what a run tries. A checkout
// is built as it is now, uncommitted changes too, in a copy, by `repos`' build command if it has one. `spec`
// gives the Python, and `bad` the version for a checkout that takes its own from git. Throws UserError if
// `path` is neither or doesn't build.
LockEntry candidate_wheel(const std::string& path, const EnvironmentSpec& spec,
                          const std::map<std::string, Repository>& repos, const Lock& bad,
                          const InstallerOptions& options);

}  // namespace crashbisect::env

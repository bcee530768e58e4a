// Whether this machine can make environments, and what to do where it can't.
#pragma once

#include <string>
#include <vector>

#include "env/installer.h"

namespace crashbisect::env {

struct HealthCheck {
  std::string subject{};
  bool ok = true;
  std::string detail{};
  std::string mend{};  // empty if it is ok
};

// uv, conda, the Pythons, the index and its dates, and the disk.
std::vector<HealthCheck> check_installer(const InstallerOptions& options, const Sources& sources);

}  // namespace crashbisect::env

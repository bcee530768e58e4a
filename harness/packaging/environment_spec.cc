#include "packaging/environment_spec.h"

#include <algorithm>

#include "packaging/version.h"

namespace crashbisect::inline packaging {

const LockEntry* find_build(const EnvironmentSpec& spec, const std::string& package,
                            const std::string& value) {
  const auto found = std::ranges::find_if(spec.builds, [&](const LockEntry& build) {
    return normalize_name(build.name) == package && build_label(build) == value;
  });
  return found == spec.builds.end() ? nullptr : &*found;
}

}  // namespace crashbisect::inline packaging

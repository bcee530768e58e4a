// The package lists that users have: pip freeze, pip list (table or JSON), requirements files, conda list
// and environment.yml.
#pragma once

#include <string>
#include <vector>

#include "packaging/environment_spec.h"

namespace crashbisect::inline packaging {

// An exact version with extras is in both `entries` and `loose_pip`. Python itself is never an entry.
struct PackageList {
  std::string python{};                  // if the list says
  std::vector<LockEntry> entries{};      // exact versions (wheel or conda), and editable or local installs
  std::vector<std::string> loose_pip{};  // requirements that aren't exact, or have markers or extras
  std::vector<std::string> loose_conda{};
  Sources sources{};
  std::vector<LockEntry> constraints{};  // exact versions from -c files, for packages that others pull in
  std::vector<std::string> build_from_source{};
};

// Detects the format from the content. Throws UserError naming the entries that can't be installed, or if the
// list is empty, as after a failed export.
PackageList read_package_list(const std::string& path);

// Makes all of the list a requirement of `spec`. The Python and the index that `spec` has already stay.
void add_package_list(EnvironmentSpec& spec, const PackageList& list);

}  // namespace crashbisect::inline packaging

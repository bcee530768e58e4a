// The package lists that users have: pip freeze, pip list (table or JSON), requirements files, conda list
// and environment.yml.
#pragma once

#include <string>
#include <vector>

#include "model/recipe.h"

namespace crashbisect {

struct PackageList {
  std::string python{};                  // if the list says
  std::vector<LockEntry> entries{};      // exact versions (wheel or conda), and editable or local installs
  std::vector<std::string> loose_pip{};  // requirements that aren't exact, or have markers or extras
  std::vector<std::string> loose_conda{};
  Sources sources{};
};

// Tells the form from the content. Entries that can't come along are refused by name.
PackageList read_package_list(const std::string& path);

}  // namespace crashbisect

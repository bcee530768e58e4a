// What conda tools say of a package.
#pragma once

#include <string>
#include <vector>

#include "env/installer.h"
#include "env/json.h"

namespace crashbisect::env {

struct CondaRecord {
  LockEntry entry{};
  std::vector<std::string> depends{};
  std::string date{};  // YYYY-MM-DD, if the channel says

  [[nodiscard]] bool needs_python() const;
};
CondaRecord conda_record(const JsonView& json);

// The package of a match spec, as conda spells it: "ml_dtypes" of "conda-forge::ml_dtypes>=0.2".
std::string conda_spec_name(std::string_view match_spec);
// The match spec for a Python such as "3.9" or "3.13.1t".
std::string python_match_spec(const std::string& python);
// The name under which `spec.conda` lists a package, or "".
std::string conda_name_of(const std::string& package, const EnvironmentSpec& spec);

// Oldest first. `python` is "3.9" or "3.9.18"; with none, every build counts as installable.
std::vector<Release> releases_of_records(const std::vector<CondaRecord>& records, const std::string& python);

}  // namespace crashbisect::env

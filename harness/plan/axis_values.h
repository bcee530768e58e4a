// The values of any axis, from what the user typed.
#pragma once

#include <map>

#include "model/plan.h"
#include "plan/releases.h"

namespace crashbisect::plan {

// Sorts a package's or Python's versions, oldest first. Other axes keep the user's order.
void sort_versions(Axis& axis);

// Whether there are releases between two Pythons: neither is a path, and both or neither are free-threaded.
bool are_like_pythons(const std::string& a, const std::string& b);

// What it leaves out goes into the plan's notes.
class AxisValues {
 public:
  AxisValues(Plan& plan, env::Installer& installer) : plan_(plan), installer_(installer) {}

  // The exact value: a release as its index spells it, a commit's id. `origin` begins any error.
  std::string find(const AxisId& axis, const std::string& typed, const std::string& origin);
  // Two exact values and all that lies between them, in the axis's order. Only a `run` leaves out yanked
  // releases.
  std::vector<std::string> between(const AxisId& axis, const std::string& a, const std::string& b);
  // The values that a `run` tries.
  std::vector<std::string> expand(const AxisSpec& spec);
  const Releases& releases(const std::string& package);
  // Whether the value selects one of the recipe's builds, rather than a release.
  [[nodiscard]] bool is_build(const AxisId& axis, const std::string& value) const;

 private:
  [[nodiscard]] const Repository& repository(const AxisId& axis) const;
  std::vector<std::string> commits_from(const AxisId& axis, const std::string& a, const std::string& b);

  Plan& plan_;
  env::Installer& installer_;
  std::map<std::string, Releases> releases_;
};

}  // namespace crashbisect::plan

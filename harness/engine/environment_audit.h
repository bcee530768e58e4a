// Whether trials take the packages under test from their point's environment. If they don't, every point
// runs the same code, and any answer would be wrong.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/launch.h"
#include "model/launch.h"

namespace crashbisect::engine {

// Before any trial: throws UserError if the command itself would take one from elsewhere.
void refuse_shadowing(const Point& point, const env::Environment& environment, const Launch& request);

// The packages that an environment holds now, by name.
std::map<std::string, std::string> versions_in(const env::Environment& environment);
// Once `versions` have been installed: how a package under test is no longer the locked release, if so.
std::optional<std::string> find_replacement(const Point& point, const Lock& lock,
                                            const std::map<std::string, std::string>& versions);

// After a traced trial: looks at the Pythons that a shell script or a launcher started in it.
class PythonAudit {
 public:
  explicit PythonAudit(const Plan& plan) : plan_(plan) {}

  // Throws UserError if the job has plainly left the environment. Returns a note if it may have.
  std::optional<Note> check(const Point& point, const env::Environment& environment,
                            const std::vector<PythonStart>& starts);

 private:
  bool is_new(const env::Environment& environment, const std::vector<PythonStart>& starts);

  const Plan& plan_;
  std::map<std::string, std::set<std::string>> checked_;  // by environment
};

}  // namespace crashbisect::engine

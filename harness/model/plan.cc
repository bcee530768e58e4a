#include "model/plan.h"

#include <algorithm>

#include "base/files.h"

namespace crashbisect::inline model {

bool needs_environment(const Plan& plan) {
  const EnvironmentSpec& spec = plan.recipe.environment;
  return !plan.recipe.workload.wrapped || !spec.pip.empty() || !spec.conda.empty() || !spec.locals.empty() ||
         !spec.copy_of.empty() || !spec.python.empty() ||
         std::ranges::any_of(plan.axes, [](const Axis& axis) { return axis.id.shapes_environment(); });
}

std::string script_name(const Workload& workload) {
  if (!workload.script.empty()) return fs::path(workload.script).filename().string();
  return workload.code.empty() ? "" : "workload.py";
}

}  // namespace crashbisect::inline model

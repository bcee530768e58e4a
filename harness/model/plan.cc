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

bool is_reducing(const Plan& plan, const Conditions& conditions) {
  return conditions.isolated || plan.settings.mode == Mode::reduce;
}

bool has_private_view(const Plan& plan, const Conditions& conditions) {
  const Settings& settings = plan.settings;
  // A candidate of `reduce` runs in place only if isolation is off as well.
  if (settings.protection.view == ViewChoice::in_place) return conditions.isolated;
  const Workload& workload = plan.recipe.workload;
  return settings.protection.view == ViewChoice::always || is_reducing(plan, conditions) ||
         workload.wrapped || !workload.cwd.empty() || !workload.inputs.empty();
}

std::string script_name(const Workload& workload) {
  if (!workload.script.empty()) return fs::path(workload.script).filename().string();
  return workload.code.empty() ? "" : "workload.py";
}

Point telling_axes(const Plan& plan, Point point) {
  for (const Axis& axis : plan.axes) {
    if (axis.values.size() == 1) point.erase(axis.id);
  }
  constexpr size_t few_axes = 3;
  if (point.size() <= few_axes) return point;
  Point changed = point;
  std::erase_if(changed, [&](const auto& entry) {
    return plan.good.contains(entry.first) && plan.good.at(entry.first) == entry.second;
  });
  return changed.empty() ? point : changed;
}

}  // namespace crashbisect::inline model

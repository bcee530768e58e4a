#include "model/axis.h"

#include "base/text.h"

namespace crashbisect::inline model {

AxisKind axis_kind(std::string_view axis) {
  if (axis == "python") return AxisKind::python;
  if (axis == "user") return AxisKind::user;
  if (axis == "gpus") return AxisKind::gpus;
  if (axis.starts_with("commit.")) return AxisKind::commit;
  if (axis.starts_with("param.")) return AxisKind::param;
  if (axis.starts_with("env.")) return AxisKind::env;
  if (axis.starts_with("limit.")) return AxisKind::limit;
  return AxisKind::package;
}

std::string axis_subject(std::string_view axis) {
  return std::string(axis_kind(axis) == AxisKind::package ? axis : axis.substr(axis.find('.') + 1));
}

bool shapes_environment(std::string_view axis) {
  const AxisKind kind = axis_kind(axis);
  return kind == AxisKind::package || kind == AxisKind::python || kind == AxisKind::commit;
}

std::string describe(const Point& point) {
  std::vector<std::string> settings;
  for (const auto& [axis, value] : point) settings.push_back(axis + "=" + value);
  return settings.empty() ? "as it is" : join(settings, " ");
}

Point environment_axes(const Point& point) {
  Point shaping = point;
  std::erase_if(shaping, [](const auto& entry) { return !shapes_environment(entry.first); });
  return shaping;
}

}  // namespace crashbisect::inline model

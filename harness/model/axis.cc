#include "model/axis.h"

#include "base/text.h"

namespace crashbisect::inline model {

AxisId::AxisId(std::string name) : name_(std::move(name)) {
  if (name_ == "python") kind_ = AxisKind::python;
  if (name_ == "user") kind_ = AxisKind::user;
  if (name_ == "gpus") kind_ = AxisKind::gpus;
  if (name_.starts_with("commit.")) kind_ = AxisKind::commit;
  if (name_.starts_with("param.")) kind_ = AxisKind::param;
  if (name_.starts_with("env.")) kind_ = AxisKind::env;
  if (name_.starts_with("limit.")) kind_ = AxisKind::limit;
}

std::string AxisId::subject() const {
  return kind_ == AxisKind::package ? name_ : name_.substr(name_.find('.') + 1);
}

bool AxisId::shapes_environment() const {
  return kind_ == AxisKind::package || kind_ == AxisKind::python || kind_ == AxisKind::commit;
}

std::vector<std::string> names_of(const std::vector<AxisId>& axes) {
  std::vector<std::string> names;
  for (const AxisId& axis : axes) names.push_back(axis.name());
  return names;
}

std::string describe(const Point& point) {
  std::vector<std::string> settings;
  for (const auto& [axis, value] : point) settings.push_back(axis.name() + "=" + value);
  return settings.empty() ? "as it is" : join(settings, " ");
}

Point environment_axes(const Point& point) {
  Point shaping = point;
  std::erase_if(shaping, [](const auto& entry) { return !entry.first.shapes_environment(); });
  return shaping;
}

std::map<std::string, std::string> by_name(const Point& point) {
  std::map<std::string, std::string> named;
  for (const auto& [axis, value] : point) named[axis.name()] = value;
  return named;
}

}  // namespace crashbisect::inline model

// What varies between trials.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/stored.h"
#include "packaging/lock.h"

namespace crashbisect::inline model {

enum class AxisKind { package, python, commit, param, env, limit, user, gpus };

// Identifies an axis. Its name is what users type and what is stored: "numpy", "python", "env.X".
class AxisId {
 public:
  AxisId() = default;
  explicit AxisId(std::string name);
  AxisId(const char* name) : AxisId(std::string(name)) {}

  // The axis whose values are commits of a package.
  static AxisId commits_of(const std::string& package) { return AxisId("commit." + package); }

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] AxisKind kind() const { return kind_; }
  // The name without its prefix: "X" of "env.X".
  [[nodiscard]] std::string subject() const;
  // Whether the axis changes what is installed.
  [[nodiscard]] bool shapes_environment() const;

  auto operator<=>(const AxisId&) const = default;

 private:
  std::string name_;
  AxisKind kind_ = AxisKind::package;
};

std::vector<std::string> names_of(const std::vector<AxisId>& axes);

inline constexpr std::string_view unset_value = "unset";  // an env. axis: the variable isn't set
inline constexpr std::string_view latest_value = "latest";

struct Axis {
  AxisId id{};
  std::vector<std::string> values{};  // releases oldest first, all else as the user listed them
  std::vector<std::string> yanked{};  // those of the values that were yanked
  STORED(id, values, yanked)
};

// A value for each axis.
using Point = std::map<AxisId, std::string>;

// "numpy=1.21 python=3.9", or "as it is" for a point without axes.
std::string describe(const Point& point);

// The axes of `point` that shape its environment. Points that agree on these share one.
Point environment_axes(const Point& point);

// The point with its axes as plain names, for JSON and YAML.
std::map<std::string, std::string> by_name(const Point& point);

}  // namespace crashbisect::inline model

template <>
struct fmt::formatter<crashbisect::AxisId> : fmt::formatter<fmt::string_view> {
  auto format(const crashbisect::AxisId& axis, fmt::format_context& context) const {
    return std::copy(axis.name().begin(), axis.name().end(), context.out());
  }
};

// What varies between trials.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "packaging/lock.h"

namespace crashbisect::inline model {

enum class AxisKind { package, python, commit, param, env, limit, user, gpus };

// From the axis's name: "env.X" is env, "numpy" is package.
AxisKind axis_kind(std::string_view axis);
// The name without its prefix: "X" of "env.X".
std::string axis_subject(std::string_view axis);
// Whether the axis changes what is installed.
bool shapes_environment(std::string_view axis);

inline constexpr std::string_view unset_value = "unset";  // an env. axis: the variable isn't set
inline constexpr std::string_view latest_value = "latest";

struct Axis {
  std::string name{};
  std::vector<std::string> values{};  // releases oldest first, all else as the user listed them
};

// Axis name -> value.
using Point = std::map<std::string, std::string>;

// "numpy=1.21 python=3.9", or "as it is" for a point without axes.
std::string describe(const Point& point);

// The axes of `point` that shape its environment. Points that agree on these share one.
Point environment_axes(const Point& point);

}  // namespace crashbisect::inline model

// The {name} placeholders of a workload's `args`, `command` and `env.` values.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::inline model {

// The names between braces, in order. "{{name}}" is no placeholder, nor are braces around anything but a
// name.
std::vector<std::string> placeholders_in(std::string_view text);

// Replaces each {name} that `values` has, in one pass; all else stays. "{{name}}" gives "{name}".
std::string expand_placeholders(std::string_view text, const std::map<std::string, std::string>& values);

}  // namespace crashbisect::inline model

// Wheel file names, and whether their tags fit a Python and a machine.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "packaging/version.h"

namespace crashbisect::inline packaging {

struct WheelName {
  std::string package{};  // normalized
  std::string version{};
  std::vector<std::string> pythons{};
  std::vector<std::string> abis{};
  std::vector<std::string> platforms{};
};
std::optional<WheelName> parse_wheel_name(std::string_view file);

// A CPython on a Linux machine.
struct WheelTarget {
  Version python;
  std::string abi;      // "cp39"
  std::string machine;  // "x86_64"
  int glibc_minor = 0;
};
// For "3.9", "3.9.18" or "3.13t" on this machine. Throws UserError if `python` is none such.
WheelTarget wheel_target(const std::string& python);
bool wheel_fits(const WheelName& wheel, const WheelTarget& target);

}  // namespace crashbisect::inline packaging

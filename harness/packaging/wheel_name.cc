#include "packaging/wheel_name.h"

#include <fmt/format.h>
#include <re2/re2.h>
#include <sys/utsname.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"

namespace crashbisect::inline packaging {
namespace {

bool platform_fits(const std::string& platform, const WheelTarget& target) {
  if (platform == "any" || platform == "linux_" + target.machine) return true;
  if (!platform.ends_with("_" + target.machine)) return false;
  const std::string policy = platform.substr(0, platform.size() - target.machine.size() - 1);
  static const std::map<std::string, int> glibc_of{
      {"manylinux1", 5}, {"manylinux2010", 12}, {"manylinux2014", 17}};
  static const RE2 numbered(R"(manylinux_2_(\d+))");
  int minor = 0;
  if (glibc_of.contains(policy)) return glibc_of.at(policy) <= target.glibc_minor;
  return RE2::FullMatch(policy, numbered, &minor) && minor <= target.glibc_minor;
}

bool python_fits(const std::string& python, const std::string& abi, const WheelTarget& target) {
  static const RE2 pattern(R"((py|cp)3(\d*))");
  std::string kind, digits;
  if (!RE2::FullMatch(python, pattern, &kind, &digits)) return false;
  const auto minor = static_cast<std::uint64_t>(parse_integer(digits).value_or(0));
  const std::uint64_t ours = target.python.release().at(1);
  if (kind == "py") return abi == "none" && minor <= ours;
  if (abi == (target.abi.ends_with('t') ? "abi3t" : "abi3")) return minor <= ours;
  return minor == ours && (abi == "none" || abi == target.abi);
}

}  // namespace

std::optional<WheelName> parse_wheel_name(std::string_view file) {
  if (!file.ends_with(".whl")) return std::nullopt;
  const auto parts = split(file.substr(0, file.size() - 4), '-');
  const size_t count = parts.size();
  if (count != 5 && count != 6) return std::nullopt;
  return WheelName{normalize_name(parts[0]), parts[1], split(parts[count - 3], '.'),
                   split(parts[count - 2], '.'), split(parts[count - 1], '.')};
}

WheelTarget wheel_target(const std::string& python) {
  static const RE2 pattern(R"(3\.(\d+)(\.\d+)?[a-z0-9]*?(t?))");
  int minor = 0;
  std::string patch, threading;
  if (!RE2::FullMatch(python, pattern, &minor, &patch, &threading)) {
    throw UserError(fmt::format("'{}' names no Python: give a version such as 3.9, or an interpreter's path",
                                printable(python)));
  }
  utsname system{};
  uname(&system);
  const auto glibc = Version::parse(machine_glibc_version());
  // Without a patch number, the newest patch release is what would be provided.
  const auto version = Version::parse(fmt::format("3.{}{}", minor, patch.empty() ? ".99" : patch));
  if (!version) throw UserError(fmt::format("'{}' names no Python", python));
  return {*version, fmt::format("cp3{}{}", minor, minor < 8 ? "m" : threading), system.machine,
          glibc ? static_cast<int>(glibc->release().at(1)) : 0};
}

bool wheel_fits(const WheelName& wheel, const WheelTarget& target) {
  if (std::ranges::none_of(wheel.platforms, [&](auto& tag) { return platform_fits(tag, target); }))
    return false;
  return std::ranges::any_of(wheel.pythons, [&](const std::string& python) {
    return std::ranges::any_of(wheel.abis, [&](auto& abi) { return python_fits(python, abi, target); });
  });
}

}  // namespace crashbisect::inline packaging

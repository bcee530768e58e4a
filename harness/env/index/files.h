// What the name of a wheel or a source archive says.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "env/index/page.h"
#include "env/installer.h"
#include "packaging/version.h"

namespace crashbisect::env {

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

enum class SourceArchives { ignored, buildable };
// The releases of `package` among `files`, oldest first.
std::vector<Release> releases_among(const std::vector<ListedFile>& files, const std::string& package,
                                    const WheelTarget& target, SourceArchives archives);

}  // namespace crashbisect::env

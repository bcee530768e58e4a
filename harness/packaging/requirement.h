// Requirements such as `jax[cpu] >=0.4; python_version > "3.8"`, and the names of packages and Pythons.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/input/field.h"

namespace crashbisect::inline packaging {

struct Requirement {
  std::string name{};        // normalized; empty if a URL or path doesn't tell
  std::string extras{};      // "cpu,tpu"
  std::string specifiers{};  // ">=1,<2"
  std::string url{};
  std::string marker{};
  // Only `parse_pip_requirement` sets these two.
  std::string version{};  // if the specifiers or a wheel's file name give exactly one
  std::string path{};     // absolute; set instead of `url` for something on this machine

  // The version that "==1.2" or "===1.2" names, else "".
  [[nodiscard]] std::string exact_version() const;
  // In PEP 508's form; not for a path.
  [[nodiscard]] std::string text() const;
};

// Splits a PEP 508 requirement that a program wrote, or that was checked before. Nothing if it isn't one.
std::optional<Requirement> split_requirement(std::string_view text);
// Checks and normalizes what a user gave to pip: PEP 508, a bare URL or a path.
Requirement parse_pip_requirement(const Field& field);

// The name that a Python project's own files give it, else its folder's.
std::string local_project_name(const fs::path& folder);

std::string read_package_name(const Field& field);

// "3.9", "3.9.18" or an interpreter's path.
std::string read_python(const Field& field);

}  // namespace crashbisect::inline packaging

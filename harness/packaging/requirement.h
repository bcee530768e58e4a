// One requirement as pip takes it: PEP 508, a bare URL or a path.
#pragma once

#include <string>

#include "base/input/field.h"

namespace crashbisect::inline packaging {

struct PipRequirement {
  std::string name{};        // normalized; empty if a URL or path doesn't tell
  std::string extras{};      // "[a,b]"
  std::string specifiers{};  // ">=1,<2"
  std::string version{};     // if the specifiers or a wheel's file name give exactly one
  std::string url{};         // of something that isn't on this machine
  std::string path{};        // absolute
  std::string marker{};

  // In PEP 508's form; not for a path.
  [[nodiscard]] std::string text() const;
};

PipRequirement parse_pip_requirement(const Field& field);

// The name that a Python project's own files give it, else its folder's.
std::string local_project_name(const fs::path& folder);

std::string read_package_name(const Field& field);

// "3.9", "3.9.18" or an interpreter's path.
std::string read_python(const Field& field);

}  // namespace crashbisect::inline packaging

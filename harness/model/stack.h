// Stacks, innermost frame first.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/stored.h"

namespace crashbisect::inline model {

struct PythonFrame {
  std::string file{};
  int line = 0;
  std::string function{};

  bool operator==(const PythonFrame&) const = default;
  STORED(file, line, function)
};

struct NativeFrame {
  std::string module{};      // the library's path, or empty
  std::string function{};    // demangled, or empty
  std::uint64_t offset = 0;  // from the module's load address
  std::string build_id{};

  bool operator==(const NativeFrame&) const = default;
  STORED(module, function, offset, build_id)
};

// A function's name for a person: without its return type and parameters, and with "<...>" for template
// arguments.
std::string brief_function_name(std::string_view function);

struct Thread {
  std::string id{};
  std::string name{};
  bool faulting = false;
  std::vector<PythonFrame> python_frames{};
  std::vector<NativeFrame> native_frames{};

  bool operator==(const Thread&) const = default;
  STORED(id, name, faulting, python_frames, native_frames)
};

}  // namespace crashbisect::inline model

// Runs `uv pip compile` once and reads its answer.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "env/toolbox.h"
#include "env/wheels/problem.h"

namespace crashbisect::env {

struct Solved {
  LockEntry entry{};  // without a version if it came from a URL that names none
  std::vector<std::string> required_by{};
};

struct Compiled {
  bool refused = false;
  std::vector<Solved> packages{};
  std::string errors{};  // warnings too
};

// `scratch` is a folder for its files. Throws Error if the resolver couldn't give a verdict.
Compiled compile_wheels(WheelProblem& problem, const std::string& python, const EnvironmentSpec& spec,
                        Toolbox& toolbox, const fs::path& scratch);

// What `uv pip compile` prints.
std::vector<Solved> parse_compiled(std::string_view output);

}  // namespace crashbisect::env

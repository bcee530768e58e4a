// A wrapped `uv run ...`. It would sync the project's own environment and run there, whatever point is tried.
#pragma once

#include <string>
#include <vector>

#include "packaging/lists/package_list.h"

namespace crashbisect::plan {

struct UvRun {
  std::vector<std::string> command{};  // what uv would start
  ListOptions selection{};
  std::vector<std::string> with{};
  std::string project{};  // its folder, if an option names one
  bool uses_project = true;
  bool syncs = true;
};

bool is_uv_run(const std::vector<std::string>& command);
// Throws UserError for an option that can't be carried over.
UvRun parse_uv_run(const std::vector<std::string>& command);

}  // namespace crashbisect::plan

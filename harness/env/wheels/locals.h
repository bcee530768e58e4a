// Editable and local installs as wheels, made without writing in the user's tree.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/files.h"
#include "env/toolbox.h"

namespace crashbisect::env {

// Copies the files that a build may read.
void copy_project_sources(const fs::path& project, const fs::path& copy);
// Builds a copy of `local.source`, and leaves the wheel in SCRATCH/wheel.
ToolResult build_project_copy(const LockEntry& local, const Interpreter& python, const Sources& sources,
                              Toolbox& toolbox, const fs::path& scratch);
std::optional<fs::path> wheel_inside(const fs::path& folder);

// May be used from several threads at once.
class LocalWheels {
 public:
  explicit LocalWheels(Toolbox& toolbox) : toolbox_(toolbox) {}

  // Changes when the wheel would. It is worked out once, so that a run keeps to one state of the user's tree.
  std::string stamp(const LockEntry& local, const Interpreter& python);
  // Repacks the package from a user's environment that has it installed for this Python, or else builds a
  // copy of its source. Throws UserError naming the package if neither works.
  fs::path wheel(const LockEntry& local, const Interpreter& python, const Sources& sources);

 private:
  struct Origin {
    std::string installed_in{};  // the environment that has it installed
    std::string stamp{};
  };
  const Origin& origin_of(const LockEntry& local, const Interpreter& python);

  Toolbox& toolbox_;
  std::mutex mutex_;
  std::map<std::string, Origin> origins_;
};

}  // namespace crashbisect::env

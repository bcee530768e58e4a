// Keeps a trial from doing harm by accident: it gets a network of its own with only a loopback, and every
// file system is read-only. Its own folder, the temporary ones and HOME take writes, which are thrown away.
// It is no defence against a program that wants to get out.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "model/launch.h"

namespace crashbisect::trial {

class Isolation {
 public:
  // If the request has a `cwd`, its written files also stand in for those of the same names there.
  explicit Isolation(const Launch& request);

  // Moves this process into new namespaces. Safe between fork and exec. Returns 0 or an errno.
  [[nodiscard]] int enter() const;

 private:
  [[nodiscard]] int enter_namespaces() const;
  [[nodiscard]] int replace_files() const;

  std::string user_map_;
  std::string group_map_;
  std::vector<std::string> scratch_folders_;
  bool in_trial_folder_ = false;
  bool hides_run_ = true;
  std::vector<std::pair<std::string, std::string>> replaced_files_;  // path and content
};

}  // namespace crashbisect::trial

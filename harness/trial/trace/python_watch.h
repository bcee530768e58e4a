// The Pythons in a traced tree. A shell script between us and the job hides which they are, and how they end.
#pragma once

#include <sys/types.h>

#include <map>
#include <vector>

#include "model/trial.h"

namespace crashbisect::trial {

class PythonWatch {
 public:
  enum class Origin { command, descendant };

  // The process must be stopped at its exec.
  void executed(pid_t process, Origin origin);
  void ended(pid_t task, int status);

  [[nodiscard]] const std::vector<PythonStart>& starts() const { return starts_; }
  // See Observation::python_exit_code.
  [[nodiscard]] int last_exit_code() const { return last_exit_code_; }

 private:
  std::vector<PythonStart> starts_;
  // Those that run and weren't started by another Python, each with the number that had ended before its
  // start.
  std::map<pid_t, int> outermost_;
  int ends_ = 0;
  int last_exit_code_ = 0;
};

}  // namespace crashbisect::trial

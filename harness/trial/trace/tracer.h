// Follows a process tree with ptrace, from its first instruction.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "trial/trace/faults.h"
#include "trial/trace/python_watch.h"
#include "trial/worker/children.h"

namespace crashbisect::trial {

// For ProcessSpec::in_child: the program stops before its first instruction, until Tracer::seize.
int stop_at_exec();

class Tracer {
 public:
  Tracer(Children& children, pid_t main) : children_(children), main_(main), faults_(children, main) {}

  // Lets the main process run. If it can't be traced, it runs untraced and the reason is returned.
  std::optional<std::string> seize();
  // Records a change, and resumes the thread if it is stopped.
  void handle(const TaskChange& change);
  // The stacks of all processes, the main one's first. Signals after this are ours, and so no crash.
  Snapshot snapshot_hang();

  [[nodiscard]] const std::optional<TracedCrash>& crash() const { return faults_.crash(); }
  [[nodiscard]] const PythonWatch& pythons() const { return pythons_; }

 private:
  void signal_arriving(pid_t thread, int signal);

  Children& children_;
  pid_t main_;
  FaultTracker faults_;
  PythonWatch pythons_;
  bool hung_ = false;
};

}  // namespace crashbisect::trial

// Follows a process tree with ptrace, from its first instruction.
#pragma once

#include <sys/types.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "trial/trace/faults.h"
#include "trial/trace/python_watch.h"
#include "trial/worker/children.h"

namespace crashbisect::trial {

// For ProcessSpec::in_child: the program stops before its first instruction, until Tracer::seize.
int stop_at_exec();

class Tracer {
 public:
  Tracer(Children& children, pid_t main, TracerRole role = TracerRole::trial)
      : children_(children), main_(main), role_(role), faults_(children, main, role) {}

  // Call it first if the job is in a sandbox. Its stops at system calls must then go there, not to `handle`.
  void expect_system_calls() { is_sandboxed_ = true; }
  // Lets the main process run. If it can't be traced, it runs untraced and the reason is returned.
  std::optional<std::string> seize();
  // The same for a main process that is waiting for something else than its exec.
  std::optional<std::string> attach();
  // Stops tracing the main process, which must have no child left.
  void detach();

  // Records a change, and resumes the thread if it is stopped.
  void handle(const TaskChange& change);
  // The stacks of all processes, the main one's first. Signals after this are ours, and so no crash.
  Snapshot snapshot_hang();
  // The processes go on once `handle` has had their stops.
  Snapshot snapshot(const std::vector<pid_t>& processes);
  std::optional<TracedCrash> take_crash() { return faults_.take_crash(); }

  [[nodiscard]] const std::optional<TracedCrash>& crash() const { return faults_.crash(); }
  [[nodiscard]] const std::vector<Fault>& earlier_faults() const { return faults_.earlier_faults(); }
  // Whether someone outside the tree has stopped one of its processes.
  [[nodiscard]] bool is_suspended() const { return !suspended_.empty(); }
  [[nodiscard]] const PythonWatch& pythons() const { return pythons_; }
  // The first setuid or setgid program that was started, and that gained no rights because it is traced.
  [[nodiscard]] const std::string& powerless_program() const { return powerless_program_; }

 private:
  void signal_arriving(pid_t thread, int signal);
  void stop_arriving(pid_t thread);
  void executed(pid_t process, PythonWatch::Origin origin);
  [[nodiscard]] long options() const;

  Children& children_;
  pid_t main_;
  TracerRole role_;
  FaultTracker faults_;
  PythonWatch pythons_;
  std::set<pid_t> told_to_stop_;  // threads that took a stop signal from outside the tree
  std::set<pid_t> suspended_;     // those of them that then stopped
  std::string powerless_program_;
  bool is_sandboxed_ = false;
  bool hung_ = false;
};

}  // namespace crashbisect::trial

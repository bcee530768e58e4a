// Every process below this one, which must be a child subreaper with one thread and WorkerSignals.
#pragma once

#include <sys/types.h>

#include <deque>
#include <optional>
#include <vector>

namespace crashbisect::trial {

// A child or a traced thread ended or stopped.
struct TaskChange {
  pid_t task = 0;
  int status = 0;  // as waitpid gives it
};

class Children {
 public:
  // Doesn't wait.
  std::optional<TaskChange> next();
  // Makes `next` give this change later.
  void defer(const TaskChange& change) { deferred_.push_back(change); }
  // Stops traced threads, as far as they stop in time, and returns those. `next` gives their stops later.
  std::vector<pid_t> halt(const std::vector<pid_t>& threads);
  // Kills and reaps them all. False if one is stuck in the kernel. Costs one system call if none is left.
  bool kill_all();

 private:
  std::deque<TaskChange> deferred_;
};

}  // namespace crashbisect::trial

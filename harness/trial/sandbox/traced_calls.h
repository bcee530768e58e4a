// Carries out decisions on the system calls of a traced job, by changing its registers.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "trial/sandbox/calls.h"
#include "trial/worker/children.h"

namespace crashbisect::trial {

// Gets no caller for a program of another processor.
using Decider = std::function<Decision(const Caller* caller)>;

class TracedCalls {
 public:
  // If the change is a stop at a system call, deals with it and returns true. After a Refusal the call is
  // skipped, and the thread stays stopped. The tracer must have set PTRACE_O_TRACESECCOMP and TRACESYSGOOD.
  bool handle(const TaskChange& change, const Decider& decide);

 private:
  // What to put back when a redirected call returns.
  struct Original {
    long number = 0;
    CallArguments arguments{};
    std::optional<long> value{};  // to return instead of the call's own
    std::uint64_t stack_address = 0;
    std::string stack_bytes{};
  };

  void enter(pid_t task, const Decider& decide);
  void leave(pid_t task);

  std::map<pid_t, Original> redirected_;
};

}  // namespace crashbisect::trial

// The stacks of a process that we didn't start.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "trial/trace/snapshot.h"

namespace crashbisect::trial {

struct LiveProcess {
  pid_t id = 0;
  std::string command{};
  Snapshot snapshot{};
};

// The process and all below it, parents first. Each is held only while it is read, and left as it was.
// Throws UserError, with the mend, if there is no such process or nothing of it can be read.
std::vector<LiveProcess> read_live_processes(pid_t root);

}  // namespace crashbisect::trial

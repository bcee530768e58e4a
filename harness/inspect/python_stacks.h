// The Python stacks of a job's processes, when they hang.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "model/stack.h"

namespace crashbisect::inspect {

// Aborts each Python in turn, so that faulthandler prints its stacks. Other processes are left
// stopped. `keep_reading` collects their output for at most that many seconds, and returns false to give up.
// `take_output` returns what has been printed since its last call.
std::vector<Thread> abort_for_python_stacks(std::vector<pid_t> processes,
                                            const std::function<bool(double seconds)>& keep_reading,
                                            const std::function<std::string()>& take_output);

}  // namespace crashbisect::inspect

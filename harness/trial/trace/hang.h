// Python's stacks in a tree that hangs.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>

namespace crashbisect::trial {

// Has faulthandler write them to stderr, process by process with `main` first. That kills those processes and
// leaves the rest stopped. `keep_reading` reads stderr for at most that many seconds; false is "give up".
void dump_python_stacks(pid_t main, const std::function<bool(double seconds)>& keep_reading);

// Those dumps in the form that faulthandler gives a timeout: the signal was ours, and no thread is at fault.
std::string as_hang_dump(std::string_view dumps, double seconds);

}  // namespace crashbisect::trial

// What the kernel says about a signal, in the model's words.
#pragma once

#include <csignal>

#include "inspect/procfs.h"
#include "model/trial.h"

namespace crashbisect {

// The signals with which a program dies of a bug, as opposed to being told to end.
bool is_crash_signal(int signal);
// Fills in all but `in_child` and `stack_overflow`.
Fault describe_signal(const siginfo_t& info, const TaskStatus& receiver);

}  // namespace crashbisect

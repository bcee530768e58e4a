// `triage --pid PID` and `triage CORE`. Each prints its result and returns the exit code.
#pragma once

#include <sys/types.h>

#include <string>

namespace crashbisect::cli {

int triage_process(pid_t pid, bool json);
int triage_core(const std::string& path, bool json);

}  // namespace crashbisect::cli

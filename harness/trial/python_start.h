// Which Python a process has just become, so that the engine can tell where its packages will come from.
#pragma once

#include <sys/types.h>

#include <optional>

#include "model/trial.h"

namespace crashbisect {

// The process must be stopped at its exec. Nothing if its program is no Python.
std::optional<PythonStart> python_start_of(pid_t process);

}  // namespace crashbisect

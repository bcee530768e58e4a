// What this machine is and can do.
#pragma once

#include <optional>
#include <string>

#include "model/plan.h"

namespace crashbisect::trial {

// `cores` are those that this process may use.
Machine describe_machine();
// Whether the machine has TPUs, which serve one process at a time.
bool has_tpu();
// Why trials can't be traced here, or nothing if they can.
std::optional<std::string> tracing_obstacle();
// Why trials can't have a private view of the files here, or nothing if they can.
std::optional<std::string> private_view_obstacle();

// In a Slurm job the name that Slurm has for this machine, else its host name.
std::string node_name();

}  // namespace crashbisect::trial

#pragma once

#include <string>

namespace crashbisect {

// In a Slurm job the name that Slurm has for this machine, else its host name.
std::string node_name();

}  // namespace crashbisect

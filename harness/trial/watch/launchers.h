// What torchrun, mpirun and srun tell a process about its place in a job.
#pragma once

#include <sys/types.h>

#include <string>

#include "base/process.h"

namespace crashbisect::trial {

struct RankName {
  std::string variable{};
  std::string number{};  // empty if the process is no rank

  bool operator==(const RankName&) const = default;
};

// By the innermost launcher.
RankName rank_in(const Variables& variables);
// The variables that a process started with.
Variables variables_of(pid_t process);
// The same for all ranks of one launch, and for no other launch. Empty where the launcher doesn't say.
// `parent` tells this process's parent from any other process on any node.
std::string launch_key(const Variables& variables, const std::string& parent);

}  // namespace crashbisect::trial

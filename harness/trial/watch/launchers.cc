#include "trial/watch/launchers.h"

#include <fmt/format.h>

#include "base/text.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {

RankName rank_in(const Variables& variables) {
  for (const char* name : {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    const auto found = variables.find(name);
    const auto number = parse_integer(found != variables.end() ? found->second : "");
    if (number >= 0) return {name, std::to_string(*number)};
  }
  return {};
}

Variables variables_of(pid_t process) {
  Variables variables;
  for (const std::string& entry :
       split(inspect::kernel_file(fmt::format("/proc/{}/environ", process)), '\0')) {
    if (const size_t equals = entry.find('='); equals != std::string::npos)
      variables[entry.substr(0, equals)] = entry.substr(equals + 1);
  }
  return variables;
}

std::string launch_key(const Variables& variables, const std::string& parent) {
  const auto value = [&](const char* name) { return variables.contains(name) ? variables.at(name) : ""; };
  if (rank_in(variables).number.empty()) return "";
  const std::string attempt = " " + value("TORCHELASTIC_RESTART_COUNT") + " " + value("SLURM_RESTART_COUNT");
  // torchrun's own id is often "none", or a constant.
  if (!value("WORLD_SIZE").empty() && value("LOCAL_WORLD_SIZE") == value("WORLD_SIZE"))
    return parent + attempt;
  const std::string step =
      value("SLURM_STEP_ID").empty() ? "" : value("SLURM_JOB_ID") + "." + value("SLURM_STEP_ID");
  const std::string mpi = value("PMIX_NAMESPACE") + value("OMPI_MCA_orte_precondition_transports");
  return step.empty() && mpi.empty() ? "" : step + " " + mpi + attempt;
}

}  // namespace crashbisect::trial

// Slurm's commands, for the jobs that bear one name.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "model/plan.h"

namespace crashbisect::trial {

struct SlurmJobState {
  std::string state{};   // "RUNNING"
  std::string reason{};  // why it is pending

  // Whether its processes may still be at work.
  [[nodiscard]] bool is_started() const;
  [[nodiscard]] bool is_pending() const;
  // Whether it waits for something that only a change of its options can bring.
  [[nodiscard]] bool is_hopeless() const;
};

class SlurmJobs {
 public:
  // Throws UserError if Slurm's commands are missing, or an option would make a job something else than ours.
  SlurmJobs(SlurmSettings settings, std::string name);

  // Returns the job's id. It runs in `folder`, and prints to ID.log there. Throws Error if Slurm refuses.
  std::string submit(const std::vector<std::string>& argv, const std::string& folder);
  // By id. Jobs that have ended are absent. Throws Error if Slurm doesn't answer.
  [[nodiscard]] std::map<std::string, SlurmJobState> states() const;
  // Works after Ctrl-C too. After this many seconds it leaves scancel to finish by itself.
  void cancel_all(double patience) const noexcept;

 private:
  [[nodiscard]] std::vector<std::string> selecting(const std::string& command) const;

  SlurmSettings settings_;
  std::string name_;
  std::set<std::string> clusters_;  // if the options sent the jobs to others
};

}  // namespace crashbisect::trial

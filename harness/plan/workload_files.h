// The files that make up a workload: kept for reports, and hashed so that a run never mixes two workloads.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/plan.h"

namespace crashbisect::plan {

struct WorkloadFiles {
  std::map<std::string, std::string> contents{};  // name in the trial's folder -> content
  std::map<std::string, std::string> hashes{};    // path -> SHA-256
};

// The script and `files`; of a wrapped command, the scripts that it names.
WorkloadFiles read_workload_files(const Workload& workload);

// Throws UserError naming a file that isn't as it was when the plan was made.
void refuse_edited_workload(const Plan& plan, const WorkloadFiles& now);

// Notices an edit, during the run, to a file that trials read from its own place.
class EditWatch {
 public:
  explicit EditWatch(const Plan& plan);
  // Throws UserError.
  void refuse_edit();

 private:
  struct Watched {
    std::string path;
    std::string hash;
    std::optional<fs::file_time_type> matched_at{};  // its modification time when it last had that hash
  };
  std::vector<Watched> files_;
};

}  // namespace crashbisect::plan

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

// The hashes of those of the project's modules that the job's text imports.
std::map<std::string, std::string> hashes_of_sources(const Recipe& recipe);

// Throws UserError naming a file, or a package of an environment that is used in place, that isn't as it was
// when the run began. `locks` are the run's.
void refuse_edited_job(const Plan& plan, const WorkloadFiles& now, const std::map<Point, Lock>& locks);

// Notices an edit, during the run, to a file that trials read from its own place.
class EditWatch {
 public:
  explicit EditWatch(const Plan& plan);
  // Throws UserError.
  void refuse_edit();
  // Takes the project's modules out of a trial's imports, and watches them too. Returns the new ones' hashes.
  std::map<std::string, std::string> watch(std::vector<std::string>& imports);

 private:
  struct Watched {
    std::string path;
    std::string hash;
    std::optional<fs::file_time_type> matched_at{};  // its modification time when it last had that hash
  };
  std::vector<Watched> files_;
};

}  // namespace crashbisect::plan

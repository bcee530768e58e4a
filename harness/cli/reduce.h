// `reduce` as a step that other commands can take.
#pragma once

#include <map>
#include <string>

#include "base/files.h"
#include "base/secrets.h"
#include "cli/output_file.h"
#include "model/summary.h"

namespace crashbisect::cli {

// Finds what to reduce in the plan's workload: a script, a notebook or pytest's tests. Throws UserError if it
// has none of them. `files` are the workload's, by name.
ReduceSettings reduce_settings_for(const Workload& workload, const std::map<std::string, std::string>& files,
                                   bool is_private);

// Runs a plan from plan_follow_up. An empty `output` is a file in the new run's folder. Throws UserError
// where the job can't be reduced.
RunRecord run_reduce(Plan plan, const std::string& output, const fs::path& results, const SecretMask& secrets,
                     Overwrite overwrite = Overwrite::ask);

}  // namespace crashbisect::cli

// The whole job in one go. Each step is a run of its own, and the first run's store remembers which, so that
// going through the steps again resumes where they stopped.
#pragma once

#include <string>

#include "cli/result.h"

namespace crashbisect::cli {

// Plans the first run from the flags, and takes every step. `settings` are those of the searches. Returns the
// exit code.
int start_diagnosis(const SharedFlags& flags, const Settings& settings, const Diagnosis& steps);
// `more_seconds` adds to its budget.
int resume_diagnosis(const fs::path& results, const std::string& run, ResultForm form, double more_seconds);

// After a bisect: guesses at the commits of its edges, and adds them to the stored run and to `record`.
void add_suspect_commits(RunRecord& record, const fs::path& results);

}  // namespace crashbisect::cli

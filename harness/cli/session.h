// A run with the real installer, executor and terminal: starting it, resuming it, and reading it back.
#pragma once

#include <string>

#include "base/files.h"
#include "base/secrets.h"
#include "model/summary.h"
#include "plan/planner.h"
#include "store/run_store.h"

namespace crashbisect::cli {

// The value of --results, or the default if it is empty.
fs::path results_folder(const std::string& flag);

// Plans the run without storing it. `settings.jobs` may be 0 and `settings.cache` empty, for the defaults.
Plan make_plan(Recipe recipe, Settings settings, const plan::EndSources& ends, SecretMask& secrets);

// Plans, stores and runs, with progress on standard error; leaves the reports in the run's folder.
RunRecord execute(const Recipe& recipe, const Settings& settings, const fs::path& results,
                  const plan::EndSources& ends = {});

// Goes on with a stored run that this process has claimed.
RunRecord resume_run(store::RunStore& store);

// `run` is as find_run takes it. Works for a run that is going on or was killed, too.
RunRecord load_record(const fs::path& results, const std::string& run);

}  // namespace crashbisect::cli

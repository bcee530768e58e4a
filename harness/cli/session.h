// A run with the real installer, executor and terminal: starting it, resuming it, and reading it back.
#pragma once

#include <string>

#include "base/files.h"
#include "base/secrets.h"
#include "cli/progress_display.h"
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

// The same for a plan that is complete. A later step's findings are added to the run that it started from.
RunRecord execute(Plan plan, const fs::path& results, const SecretMask& secrets);
// Our own arguments, after "crashbisect".
std::vector<std::string> own_command_line();
// Goes on with a stored run that this process has claimed.
RunRecord resume_run(store::RunStore& store);

// `run` is as find_run takes it. Works for a run that is going on or was killed, too. Of a later step
// it gives the run that the step started from, with all findings.
RunRecord load_record(const fs::path& results, const std::string& run);

// Adds them to a stored run, and writes its reports again.
void add_findings(const fs::path& run_folder, const Findings& findings);

// Keeps the best reduction so far on disk; empty for any other plan. Defined in reduce.cc.
FindingsHandler findings_handler(const Plan& plan);

// The stored run, resumed first unless it is over. One that stopped for lack of time gets `more_seconds`.
RunRecord finish_run(store::RunStore& store, double more_seconds);

}  // namespace crashbisect::cli

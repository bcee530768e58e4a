// A run with the real installer, executor and terminal: planning it, starting it, resuming it, and reading it
// back.
#pragma once

#include <string>

#include "base/files.h"
#include "base/secrets.h"
#include "cli/result.h"
#include "model/summary.h"
#include "plan/planner.h"
#include "store/run_store.h"

namespace crashbisect::cli {

// The value of --results, or the default if it is empty.
fs::path results_folder(const std::string& flag);
// Our own arguments, after "crashbisect".
std::vector<std::string> own_command_line();

// Gives the plan its id, its time and this machine.
void stamp_plan(Plan& plan);
// Plans the run without storing it. `settings.jobs` may be 0 and `settings.cache` empty, for the defaults.
Plan make_plan(Recipe recipe, Settings settings, const plan::EndSources& ends, SecretMask& secrets);

// Stores the plan and runs it, with progress on standard error. Prints the result, also if the run ends
// early, and leaves the reports in the run's folder. A later step's findings are added to the run that it
// started from.
RunRecord execute(Plan plan, const SharedFlags& flags, const SecretMask& secrets);
// Plans and executes, or with --dry-run prints the plan. Returns the exit code.
int execute_recipe(const SharedFlags& flags, const Recipe& recipe, const Settings& settings,
                   const plan::EndSources& ends = {});
// Goes on with a stored run that this process has claimed. `change` gets its plan first.
RunRecord resume_run(store::RunStore& store, ResultForm form, const std::function<void(Plan&)>& change);

// The run in this folder. Of a later step it gives the run that the step started from, with all findings.
RunRecord load_record(const fs::path& folder);
void write_reports(const fs::path& folder, const RunRecord& record);

}  // namespace crashbisect::cli

// How `run`, `bisect` and `resume` end.
#pragma once

#include "base/files.h"
#include "cli/shared_flags.h"
#include "model/summary.h"
#include "plan/planner.h"

namespace crashbisect::cli {

enum class ResultForm { text, json };

int exit_code_for(const Summary& summary);

// Prints the result on standard output and where its reports are on standard error. Returns the exit code.
int print_result(const RunRecord& record, ResultForm form, const fs::path& run_folder);

// The exit codes of the later steps, each defined in its command's file.
int explain_exit_code(const Summary& summary);
int reduce_exit_code(const Summary& summary);
int verify_exit_code(const Summary& summary);

// Runs the recipe and prints the result, or with --dry-run prints the plan. Returns the exit code.
int execute_flags(const SharedFlags& flags, const Recipe& recipe, const Settings& settings,
                  const plan::EndSources& ends = {});

// Prints the points that would be tried, and whether each one's environment is cached.
void print_dry_run(const Recipe& recipe, const Settings& settings, const plan::EndSources& ends,
                   ResultForm form);

void print_report_paths(const fs::path& run_folder);

}  // namespace crashbisect::cli

// How a command that runs trials ends: what it prints, and its exit code.
#pragma once

#include "base/files.h"
#include "base/secrets.h"
#include "cli/shared_flags.h"
#include "model/summary.h"

namespace crashbisect::cli {

enum class ResultForm { text, json };
inline ResultForm result_form(bool json_flag) { return json_flag ? ResultForm::json : ResultForm::text; }

int exit_code_for(const RunRecord& record);

// On standard output.
void print_result(const RunRecord& record, ResultForm form);
// On standard error.
void print_report_paths(const fs::path& run_folder);
// Prints the points that would be tried, and whether each one's environment is cached.
void print_dry_run(const Plan& plan, const SecretMask& secrets, ResultForm form);

}  // namespace crashbisect::cli

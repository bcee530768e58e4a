// The `explain` step, for the commands that include it.
#pragma once

#include "cli/session.h"

namespace crashbisect::cli {

// Runs a plan from `plan_follow_up`, with as many trials as it takes, within the plan's budget.
RunRecord run_explain(Plan plan, const fs::path& results, const SecretMask& secrets);

}  // namespace crashbisect::cli

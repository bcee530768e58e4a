// --dry-run.
#pragma once

#include "cli/result.h"

namespace crashbisect::cli {

// Prints the points that would be tried, and whether each one's environment is cached.
void print_dry_run(const Recipe& recipe, const Settings& settings, const plan::EndSources& ends,
                   ResultForm form);

}  // namespace crashbisect::cli

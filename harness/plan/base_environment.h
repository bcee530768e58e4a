// Which environment a wrapped command starts from.
#pragma once

#include "plan/planner.h"

namespace crashbisect::plan {

// Takes `uv run` off the command if points get environments of their own, and decides what those start from:
// the two `ends`, the user's environment or a project's lock. Does nothing to a recipe but adopt its ends.
// It may be called again, after axes were added to the plan.
void choose_base_environment(Plan& plan, const EndSources& ends, env::Installer& installer);

// Makes the plan's first note one that says which environment and Python a wrapped command gets, if it uses
// any.
void note_environment(Plan& plan, env::Installer& installer);

}  // namespace crashbisect::plan

// `explain`, `reduce` and `verify`. Each is a run of its own, which takes the sources, environment and target
// of an earlier run and adds its findings to that run's report.
#pragma once

#include "cli/session.h"
#include "cli/shared_flags.h"

namespace crashbisect::cli {

// The plan for a step after the run that `flags.recipe.recipe` names (the latest if it is empty), or for a
// recipe or command of its own. `bad` is the point that crashes, and `good` one that doesn't, if any is
// known.
Plan plan_follow_up(const SharedFlags& flags, Mode mode, SecretMask& secrets);
// The same, after a run that is already loaded.
Plan plan_follow_up(const RunRecord& earlier, Mode mode, SecretMask& secrets);

// Whether the word in the place of a recipe is the whole id of a run.
bool names_stored_run(const SharedFlags& flags);

}  // namespace crashbisect::cli

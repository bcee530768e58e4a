// `explain`, `reduce`, `verify` and `diagnose` can start from a stored run. Each is then a run of its own,
// since the job, the machine or the flags may have changed, and trials from before can't be pooled with new
// ones.
#pragma once

#include "model/summary.h"

namespace crashbisect::plan {

// The earlier run's plan, with what that learnt: the target, the point that crashes as `bad`, and one that
// doesn't as `good`, if any is known. Its secrets are still masked. Throws UserError if nothing crashed.
Plan plan_follow_up(const RunRecord& earlier, Mode mode);

}  // namespace crashbisect::plan

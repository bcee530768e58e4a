// Ends given as whole environments, or as two days.
#pragma once

#include "plan/planner.h"

namespace crashbisect::plan {

// Makes each package that differs between the two environments an axis of the recipe's ends, and the bad
// one's other packages its environment. Does nothing if `ends` names neither.
void adopt_end_environments(Plan& plan, const EndSources& ends, env::Installer& installer);

}  // namespace crashbisect::plan

// The two ends of a bisect, and the axes between them.
#pragma once

#include "plan/axis_values.h"

namespace crashbisect::plan {

// Fills in the plan's axes, `good` and `bad`. Throws UserError if they leave nothing to search.
void plan_ends(Plan& plan, AxisValues& values);

}  // namespace crashbisect::plan

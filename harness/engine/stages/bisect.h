// The strategy of `bisect`. It is a function of the stored trials: run again, it passes through the stages
// that are settled without a trial, which is all that `resume` needs.
#pragma once

#include "engine/stages/conclusion.h"

namespace crashbisect::engine {

Conclusion bisect(Scheduler& scheduler);

}  // namespace crashbisect::engine

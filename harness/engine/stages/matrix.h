// The stage of `run`: the same number of trials at every point.
#pragma once

#include "engine/stages/stage.h"

namespace crashbisect::engine {

Conclusion run_matrix(const StageInput& input);

}  // namespace crashbisect::engine

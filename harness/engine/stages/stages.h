// The stages that commands run.
#pragma once

#include "engine/stages/edge.h"
#include "engine/stages/stage.h"

namespace crashbisect::engine {

// The stage of `bisect`: finds the edge, and then takes the steps that qualify and deepen the answer.
Conclusion bisect(const StageInput& input);

// The stage of `run`: the same number of trials at every point.
Conclusion run_matrix(const StageInput& input);

// The later steps. Each works at the plan's `bad` point, and fills in its part of the findings.
Conclusion explain(const StageInput& input);
Conclusion reduce(const StageInput& input);
Conclusion verify(const StageInput& input);

// The first stage of `diagnose`: runs the job until it crashes once, amplified if that takes long.
Conclusion catch_crash(const StageInput& input);

}  // namespace crashbisect::engine

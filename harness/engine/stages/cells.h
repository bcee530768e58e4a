// Counts a history into the cells of a summary.
#pragma once

#include <vector>

#include "engine/stages/stage.h"

namespace crashbisect::engine {

// A class of trials is a hit if it is one under any of the conclusion's targets.
Matching final_matching(const TrialHistory& history, const Conclusion& conclusion);

// The summary's answer, findings, notes, axes, cells and locks. `listed` gets the entry of each cell.
Summary count_cells(const Plan& plan, const TrialHistory& history, const Conclusion& conclusion,
                    std::vector<const PointHistory*>& listed);

}  // namespace crashbisect::engine

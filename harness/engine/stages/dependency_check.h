// What else changed across an edge, and whether that is to blame.
#pragma once

#include "engine/stages/answer.h"

namespace crashbisect::engine {

// The packages that differ between the two sides of the answer's edge without being axes.
std::vector<Move> moved_across(const StageInput& input, const Answer& answer);

// If the edge's bad side stops hitting once what moved is held back, searches among those packages.
void check_dependencies(const StageInput& input, Conclusion& conclusion);

}  // namespace crashbisect::engine

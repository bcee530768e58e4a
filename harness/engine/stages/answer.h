// Turns an edge among positions into an answer about points.
#pragma once

#include <set>

#include "engine/stages/edge.h"

namespace crashbisect::engine {

// Replaces the conclusion's answer with this edge's.
void conclude(Conclusion& conclusion, const Space& space, const Edge& edge);

// Whether the answer names an edge, or a range that holds it.
bool has_edge(const Answer& answer);
// The two sides of an answer's edge: first bad and last good, or for a fix last bad and first fixed.
const std::optional<Point>& bad_side(const Answer& answer);
const std::optional<Point>& clean_side(const Answer& answer);

}  // namespace crashbisect::engine

// What a strategy has found, in the user's terms.
#pragma once

#include <set>

#include "engine/stages/edge.h"

namespace crashbisect::engine {

struct Conclusion {
  bool complete = false;  // nothing is left that more budget would do
  std::optional<Answer> answer{};
  std::vector<TargetRule> rules{};  // a outcome_class is the target if it is under any of these
  std::set<std::string> strays{};
  std::vector<Axis> added_axes{};
  std::vector<std::string> notes{};
  Conditions conditions{};    // those of the answer
  std::vector<Point> safe{};  // clean neighbours of the edge
};

// Replaces the conclusion's answer with this edge's.
void conclude(Conclusion& conclusion, const Space& space, const Edge& edge);

// Whether the answer names an edge, or a range that holds it.
bool has_edge(const Answer& answer);
// The two sides of an answer's edge: first bad and last good, or for a fix last bad and first fixed.
const std::optional<Point>& bad_side(const Answer& answer);
const std::optional<Point>& clean_side(const Answer& answer);

}  // namespace crashbisect::engine

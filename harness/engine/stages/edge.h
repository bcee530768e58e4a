// One search over one space, minding that a crash met on the way may be another bug.
#pragma once

#include <set>

#include "engine/stages/space.h"
#include "engine/stages/stage.h"

namespace crashbisect::engine {

struct Edge {
  search::Assessment assessment{};
  std::optional<TrialBatch> batch{};  // unset once the search has ended
  Target target{};
  std::set<search::Position> tried{};
  std::vector<search::Position> form_changes{};
  std::vector<Note> notes{};
  int steps_back = 0;    // how many points stayed clean for a while, and then hit
  bool stopped = false;  // the bad side no longer hits
  std::optional<Alternative> alternative{};
};

// `earlier` is the target of a search that this one deepens; what that learnt of other signatures still
// holds.
Edge find_edge(const StageInput& input, const Space& space, const Conditions& conditions,
               const Target& earlier = {});

// Replaces the conclusion's answer with this edge's.
void conclude(Conclusion& conclusion, const Space& space, const Edge& edge);

// Whether the answer names an edge, or a range that holds it.
bool has_edge(const Answer& answer);
// The two sides of an answer's edge: first bad and last good, or for a fix last bad and first fixed.
const std::optional<Point>& bad_side(const Answer& answer);
const std::optional<Point>& clean_side(const Answer& answer);

}  // namespace crashbisect::engine

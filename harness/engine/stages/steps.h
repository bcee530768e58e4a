// The steps of the bisect stage, one in each file. Each reads the conclusion so far and adds to it.
#pragma once

#include "engine/stages/edge.h"

namespace crashbisect::engine {

// Adds to the answer each pin that trials show to be clean in the user's own bad environment.
void find_pins(const StageInput& input, Conclusion& conclusion);

// Whether twice as many trials side by side are among the settings to race.
bool may_widen(const Plan& plan);

// Races the settings at the bad end and searches under the winner. Returns false, leaving at most a note,
// if none won or the winner's crash proved to be another one.
bool search_amplified(const StageInput& input, const Space& space, Conclusion& conclusion);

// The packages that differ between the two sides of the answer's edge without being axes.
std::vector<Move> moved_across(const StageInput& input, const Answer& answer);

// If the edge's bad side stops hitting once what moved is held back, searches among those packages.
void check_dependencies(const StageInput& input, Conclusion& conclusion);

// Where the culprit has a repository, lists the commits of the edge. With --commits, or where the culprit
// is a commit axis, goes on to the guilty commit, entering merges that are to blame.
void trace_to_commits(const StageInput& input, Conclusion& conclusion);

}  // namespace crashbisect::engine

// From an edge between releases to the commits behind it.
#pragma once

#include "engine/stages/answer.h"

namespace crashbisect::engine {

// Where the culprit has a repository, lists the commits of the edge. With --commits, or where the culprit
// is a commit axis, goes on to the guilty commit, entering merges that are to blame.
void trace_to_commits(const StageInput& input, Conclusion& conclusion);

}  // namespace crashbisect::engine

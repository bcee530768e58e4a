// --amplify: search under settings that make the crash more frequent.
#pragma once

#include "engine/stages/answer.h"

namespace crashbisect::engine {

// Whether twice as many trials side by side are among the settings to race.
bool may_widen(const Plan& plan);

// Races the settings at the bad end and searches under the winner. Returns false, leaving at most a note,
// if none won or the winner's crash proved to be another one.
bool search_amplified(const StageInput& input, const Space& space, Conclusion& conclusion);

}  // namespace crashbisect::engine

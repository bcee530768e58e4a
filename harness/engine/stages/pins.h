// The requirement that avoids the crash.
#pragma once

#include "engine/stages/answer.h"

namespace crashbisect::engine {

// Adds to the answer each pin that trials show to be clean in the user's own bad environment.
void find_pins(const StageInput& input, Conclusion& conclusion);

}  // namespace crashbisect::engine

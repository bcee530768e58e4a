// The stage of `bisect`: finds the edge, and then takes the steps that qualify and deepen the answer.
#pragma once

#include "engine/stages/answer.h"

namespace crashbisect::engine {

Conclusion bisect(const StageInput& input);

}  // namespace crashbisect::engine

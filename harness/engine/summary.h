// From the history and a conclusion to what reports show.
#pragma once

#include "engine/stages/conclusion.h"

namespace crashbisect::engine {

Summary summarize(Scheduler& scheduler, const Conclusion& conclusion);

}  // namespace crashbisect::engine

// From the history and a conclusion to what reports show.
#pragma once

#include "engine/stages/edge.h"
#include "engine/trial_recorder.h"

namespace crashbisect::engine {

Summary summarize(const Plan& plan, const TrialRecorder& recorder, const Conclusion& conclusion,
                  double seconds);

}  // namespace crashbisect::engine

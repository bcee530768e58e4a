// Keeps the best reduction so far on disk.
#pragma once

#include "cli/output_file.h"
#include "cli/progress_display.h"
#include "model/plan.h"

namespace crashbisect::cli {

// Throws UserError if the output may not be replaced.
void reserve_reduction(const ReduceSettings& settings, Overwrite overwrite);
// Empty if the plan reduces nothing.
FindingsHandler reduction_saver(const Plan& plan);

}  // namespace crashbisect::cli

// From the ledger and a conclusion to what reports show.
#pragma once

#include "engine/stages/conclusion.h"

namespace crashbisect {

Summary summarize(Lab& lab, const Conclusion& conclusion);

}  // namespace crashbisect

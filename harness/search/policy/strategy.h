// Chooses the strategy that fits a question, and runs its stages in order.
#pragma once

#include "search/policy/step.h"

namespace crashbisect::search {

// Ignores trials that are running.
SearchStep next_search_step(const SearchEvidence& evidence);

}  // namespace crashbisect::search

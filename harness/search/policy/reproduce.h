// The first stage of every search: a hit to start from.
#pragma once

#include <variant>
#include <vector>

#include "search/policy/step.h"

namespace crashbisect::search {

Position bad_corner(const Question& question);
// The dimensions that have more than one value to search among.
std::vector<int> varying_dimensions(const Question& question);

// The position that stands for the bad end, once it has hit; until then, the step that looks for one.
std::variant<Position, SearchStep> reproduce(const SearchEvidence& evidence);

}  // namespace crashbisect::search

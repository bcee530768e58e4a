// The first bad combination of several dimensions: the culprits, then each one's earliest bad value.
#pragma once

#include "search/policy/step.h"

namespace crashbisect::search {

// `hit` stands for the bad end, and has hit.
SearchStep seek_combination(const SearchEvidence& evidence, const Position& hit, double confidence);

}  // namespace crashbisect::search

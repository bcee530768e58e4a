// Searches along one dimension.
#pragma once

#include "search/policy/step.h"

namespace crashbisect::search {

// The start of the bad stretch that holds `hit`, a position that has hit. Looks no further back than the
// dimension's good end, or in growing strides if it has none.
SearchStep seek_first_bad(const SearchEvidence& evidence, const Position& hit, int dimension,
                          double confidence);

// Goes on from a settled first bad point to the end of the bad stretch that holds `hit`, and joins the two
// answers.
SearchStep seek_window_end(const SearchEvidence& evidence, SearchStep start, const Position& hit,
                           int dimension, double confidence);

}  // namespace crashbisect::search

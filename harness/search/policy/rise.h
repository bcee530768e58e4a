// Where on a line a rate that wasn't zero goes up.
#pragma once

#include "search/policy/step.h"

namespace crashbisect::search {

// For a line whose two ends have hit. Settles as `no_boundary` once the ends exclude a doubling of the rate,
// and as `found` or `range`, without last_good, once a rise is located.
SearchStep seek_rise(const SearchEvidence& evidence, const Line& line, double confidence);

// Adds to a settled step the rises from its first bad point on. A rise that shows in the trials but has no
// certain place yet makes the step ask for more.
void add_later_rises(const SearchEvidence& evidence, const Line& line, SearchStep& step);

}  // namespace crashbisect::search

// What k hits in n trials say about a rate.
#pragma once

#include "model/answer.h"

namespace crashbisect::search {

// The exact (Clopper-Pearson) 95% interval; 0 to 1 without trials.
Interval rate_interval(int hits, int trials);
// The lowest rate that this many clean trials and no hit exclude at `confidence`.
double rate_excluded_by(int clean, double confidence);
// How many clean trials it takes to exclude `rate` at `confidence`.
int trials_to_exclude(double rate, double confidence);

}  // namespace crashbisect::search

// What counts of trials allow an answer to claim. Nothing here rests on a prior.
#pragma once

#include "search/model/rates.h"

namespace crashbisect::search {

// How many clean trials show that a point crashes in under `rate` of its runs. The answer's allowed error is
// divided among its `points`, and again each time that a candidate has hit (`steps_back`), so that the whole
// answer holds however many candidates there are.
int clean_trials_needed(double rate, double confidence, int points, int steps_back);
// The inverse: the rate that this many clean trials exclude.
double rate_confirmed_by(int clean, double confidence, int points, int steps_back);

// Fisher's exact test: the chance that all hits fall in `first`, if it has the same rate as `misses` other
// trials.
double chance_of_such_a_split(HitCount first, int misses);

// Whether a point has missed for too long since its last hit to still have the rate that it had until then.
bool stopped_hitting(HitCount until_last_hit, int misses_since, double min_rate);

// Whether two counts are unlikely to come from one rate.
bool rates_differ(HitCount a, HitCount b);

}  // namespace crashbisect::search

// Where on a line the rate stops being zero.
#pragma once

#include "search/policy/step.h"

namespace crashbisect::search {

struct StartGoal {
  double confidence = 0.99;
  // The prior chance that the line's first point is bad too; at least that of any other point.
  double bad_throughout = 0.02;
  // Only a stage on the way: hints count in full, and nothing is confirmed.
  bool provisional = false;
};

// The line must hold a hit. Settles as `found`; as `range`, without last_good if nothing below the first hit
// works; or as `no_boundary` if the line's first point has hit.
SearchStep seek_start(const SearchEvidence& evidence, const Line& line, const StartGoal& goal);

// How many clean trials rule out a faint start below a flaky crash.
int trials_against_faint_start(const Question& question, double confidence);

// Completes a settled step whose edge lies above index `below` and no higher than `above`: found, a range, or
// another trial for a broken point between the two.
void bracket_edge(const SearchEvidence& evidence, SearchStep& step, int below, int above);

}  // namespace crashbisect::search

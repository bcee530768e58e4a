// The strategies, one in each file. Each says what the trials show so far, and which trial it wants next.
#pragma once

#include <span>
#include <variant>
#include <vector>

#include "search/policy/step.h"

namespace crashbisect::search {

// Ignores trials that are running.
SearchStep next_search_step(const SearchEvidence& evidence);

// The first stage of every search: a hit to start from.
Position bad_corner(const Question& question);
// The dimensions that have more than one value to search among.
std::vector<int> varying_dimensions(const Question& question);

// The position that stands for the bad end, once it has hit; until then, the step that looks for one.
std::variant<Position, SearchStep> reproduce(const SearchEvidence& evidence);

// Where on a line the rate stops being zero.
struct StartGoal {
  double confidence = 0.99;
  // The prior chance that the line's first point is bad too; at least that of any other point.
  double bad_throughout = 0.02;
  // Only a stage on the way: hints count in full, and nothing is confirmed.
  bool provisional = false;
  // The line runs from newer to older releases, so its edge is a fix.
  bool seeks_fix = false;
  // As Dimension::guess, for a line that begins at index 0.
  std::span<const double> guess{};
};

// The line must hold a hit. Settles as `found`; as `range`, without last_good if nothing below the first hit
// works; or as `no_boundary` if the line's first point has hit.
SearchStep seek_start(const SearchEvidence& evidence, const Line& line, const StartGoal& goal);

// Completes a settled step whose edge lies above index `below` and no higher than `above`: found, a range, or
// another trial for a broken point between the two.
void bracket_edge(const SearchEvidence& evidence, SearchStep& step, int below, int above);

// For a line whose two ends have hit. Settles as `no_boundary` once the ends exclude a doubling of the rate,
// and as `found` or `range`, without last_good, once a rise is located.
SearchStep seek_rise(const SearchEvidence& evidence, const Line& line, double confidence);

// Adds to a settled step the rises from its first bad point on. A rise that shows in the trials but has no
// certain place yet makes the step ask for more.
void add_later_rises(const SearchEvidence& evidence, const Line& line, SearchStep& step);

// The start of the bad stretch that holds `hit`, a position that has hit. Looks no further back than the
// dimension's good end, or in growing strides if it has none.
SearchStep seek_first_bad(const SearchEvidence& evidence, const Position& hit, int dimension,
                          double confidence);

// Goes on from a settled first bad point to the end of the bad stretch that holds `hit`, and joins the two
// answers.
SearchStep seek_window_end(const SearchEvidence& evidence, SearchStep start, const Position& hit,
                           int dimension, double confidence);

// `hit` stands for the bad end, and has hit.
SearchStep seek_combination(const SearchEvidence& evidence, const Position& hit, double confidence);

}  // namespace crashbisect::search

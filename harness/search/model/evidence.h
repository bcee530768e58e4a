// The tallies as every strategy reads them: what counts, what is set aside, what a trial costs.
#pragma once

#include "search/model/constants.h"
#include "search/model/rates.h"
#include "search/search.h"

namespace crashbisect::search {

// Where a point has hit, every finished trial counts: errors may stand where hits would have been. Elsewhere
// only clean trials do.
inline HitCount count_of(const Tally& tally) {
  return {tally.hits, tally.clean + (tally.hits > 0 ? tally.silent : 0)};
}

inline int confirming_trials(const Tally& tally) { return tally.clean - tally.overlapped_a_build; }
inline int finished_trials(const Tally& tally) { return tally.hits + tally.clean + tally.silent; }

// Refers to its arguments, which must outlive it.
class SearchEvidence {
 public:
  SearchEvidence(const Question& question, const Tallies& tallies, const Costs& costs, const RateGrid& grid);

  [[nodiscard]] const Question& question() const { return question_; }
  [[nodiscard]] const Tallies& tallies() const { return tallies_; }
  [[nodiscard]] RateBelief prior() const { return RateBelief(grid_); }

  // All zero for a position that was never tried.
  [[nodiscard]] const Tally& at(const Position& position) const;
  // Neither good nor bad: it can't run, or its trials keep saying nothing.
  [[nodiscard]] bool set_aside(const Tally& tally) const;
  // Set aside, but not yet after its last chance.
  [[nodiscard]] bool worth_retrying(const Tally& tally) const;
  [[nodiscard]] bool has_hit(const Tally& tally) const { return tally.hits > 0 && !tally.untestable; }
  [[nodiscard]] Cost cost(const Position& position) const;

 private:
  const Question& question_;
  const Tallies& tallies_;
  const Costs& costs_;
  const RateGrid& grid_;
  int patience_;
};

}  // namespace crashbisect::search

#include "search/model/evidence.h"

#include <algorithm>

#include "search/model/constants.h"
#include "search/model/rates.h"

namespace crashbisect::search {
namespace {

// How many trials in a row may say nothing. Where working points often fail for other reasons, it takes
// longer to tell a broken one.
int patience_for(const Tallies& tallies) {
  double share = 0;
  for (const auto& [position, tally] : tallies) {
    if (tally.hits + tally.clean > 0) share = std::max(share, tally.silent / (finished_trials(tally) + 1.0));
  }
  return std::clamp(trials_to_exclude(1 - share, 0.99), least_patience, most_patience);
}

}  // namespace

SearchEvidence::SearchEvidence(const Question& question, const Tallies& tallies, const Costs& costs,
                               const RateGrid& grid)
    : question_(question), tallies_(tallies), costs_(costs), grid_(grid), patience_(patience_for(tallies)) {}

const Tally& SearchEvidence::at(const Position& position) const {
  static const Tally untried;
  const auto found = tallies_.find(position);
  return found == tallies_.end() ? untried : found->second;
}

bool SearchEvidence::set_aside(const Tally& tally) const {
  if (tally.untestable) return true;
  if (tally.hits > 0) return false;
  return tally.clean == 0 ? tally.silent >= patience_ : tally.silent / most_patience > tally.clean;
}

bool SearchEvidence::worth_retrying(const Tally& tally) const {
  return set_aside(tally) && !tally.untestable && tally.silent < last_chance_trials;
}

Cost SearchEvidence::cost(const Position& position) const {
  Cost cost = costs_ ? costs_(position) : Cost{};
  cost.trial = std::max(cost.trial, 1e-6);
  const Tally& tally = at(position);
  if (finished_trials(tally) + tally.running > 0) cost.build = 0;
  return cost;
}

}  // namespace crashbisect::search

#include "engine/stages/signature_attribution.h"

#include <algorithm>
#include <set>

#include "search/model/rates.h"
#include "search/policy/culprits.h"

namespace crashbisect::engine {
namespace {

// If even half of the target's endings had known signatures, six unknown ones in a entry would happen once
// in 64 times. The price of being wrong about that is only a longer search.
constexpr int unknown_endings_that_tell = 6;
// A corrupted heap has many endings, and the commonest may have a fifth of the hits: 25 miss it once in 250
// times. The bad end must have had a sample of them too, or its commonest is only its first.
constexpr int varied_endings_that_tell = 25;
// A crash this many times rarer than the bad end's, with a signature of its own, looks like another bug.
constexpr double rarer_factor = 4;
constexpr int trials_to_compare_rates = 10;
// Unless the target has many endings, for then it may be a faint start. At a rate of 0.05, with half of those
// endings known, 150 trials miss them once in 45 times; 60 hits at the bad end make about that half known.
constexpr int trials_to_rule_out_known_endings = 150;
constexpr int hits_that_show_the_endings = 60;
// For a rare target that would take most of the budget.
constexpr int most_trials_for_endings = 400;
// The first crash at the bad end may be the rarer of two. So once a second kind shows anywhere, the bad end
// is tried until it has had this many hits, or this many trials.
constexpr int hits_that_rank = 8;
constexpr int trials_that_rank = 60;

double hit_rate(const PointCount& count) { return count.trials > 0 ? 1.0 * count.hits() / count.trials : 0; }

bool has_target(const PositionCounts::value_type& entry) { return entry.second.target > 0; }

// A single other ending beside the target's is more likely a background crash.
bool has_many_endings(const PositionCounts& counts) {
  std::set<std::string> endings;
  for (const auto& [position, count] : counts) {
    if (count.target == 0) continue;
    for (const auto& [signature, trials] : count.provisional_endings) endings.insert(signature);
  }
  return endings.size() > 1;
}

}  // namespace

SignatureAttribution::SignatureAttribution(const PositionCounts& counts, const search::Position& bad_end)
    : counts_(counts),
      bad_end_(bad_end),
      bad_(counts.contains(bad_end) ? counts.at(bad_end) : PositionCount{}) {}

// Compared with all points that have the target, since the bad end alone may have had few trials.
bool SignatureAttribution::much_rarer(const PositionCount& count) const {
  PointCount bad;
  for (const auto& [position, other] : counts_) {
    if (other.target == 0) continue;
    bad.trials += other.trials;
    bad.target += other.hits();
  }
  return rarer_factor * hit_rate(count) < hit_rate(bad);
}

// Whether its provisional endings are clearly more frequent at the bad end. Those of a background crash are
// as frequent everywhere, and those of a stray are missing there.
bool SignatureAttribution::rises_with_target(const PositionCount& count) const {
  int at_bad_end = 0;
  for (const auto& [signature, trials] : bad_.provisional_endings) {
    if (count.provisional_endings.contains(signature)) at_bad_end += trials;
  }
  return at_bad_end > 0 && search::rate_interval(at_bad_end, bad_.trials).low >
                               search::rate_interval(count.provisional, count.trials).high;
}

std::optional<search::Position> SignatureAttribution::doubted(bool window) const {
  if (std::ranges::none_of(counts_, has_target)) return std::nullopt;
  for (const auto& [position, count] : counts_) {
    if (count.target > 0 || count.provisional == 0) continue;
    bool below = false;
    bool above = !window;
    for (const auto& other : counts_) {
      below = below || (has_target(other) && search::dominates(position, other.first));
      above = above || (has_target(other) && search::dominates(other.first, position));
    }
    if ((!below || !above) && !rises_with_target(count)) return position;
  }
  return std::nullopt;
}

std::optional<search::Position> SignatureAttribution::position_to_try(const search::Position& doubted) const {
  const PositionCount& count = counts_.at(doubted);
  const bool varied = count.provisional_endings.size() > 1 || bad_.provisional > 0;
  const bool target_varies = has_many_endings(counts_);
  const bool rare = count.trials >= trials_to_compare_rates && much_rarer(count);

  int wanted_at_bad_end = varied ? count.provisional : 0;
  if (rare && bad_.trials < most_trials_for_endings)
    wanted_at_bad_end = target_varies ? hits_that_show_the_endings : hits_that_rank;
  if (bad_.hits() > 0 && bad_.hits() < wanted_at_bad_end) return bad_end_;

  const bool told = count.provisional >= (varied ? varied_endings_that_tell : unknown_endings_that_tell);
  const bool may_be_faint = target_varies && count.trials < trials_to_rule_out_known_endings;
  return told || (rare && !may_be_faint) ? std::nullopt : std::optional(doubted);
}

bool SignatureAttribution::needs_ranking() const {
  if (bad_.hits() == 0 || bad_.hits() >= hits_that_rank || bad_.trials >= trials_that_rank) return false;
  return std::ranges::any_of(
      counts_, [](const auto& entry) { return entry.second.other_crashes + entry.second.provisional > 0; });
}

bool SignatureAttribution::crashes_like_bad_end(const search::Position& position) const {
  const auto count = counts_.find(position);
  if (count == counts_.end() || count->second.provisional < 3 || much_rarer(count->second)) return false;
  return std::ranges::any_of(count->second.provisional_endings, [&](const auto& ending) {
    return std::ranges::none_of(counts_, [&](const auto& other) {
      return has_target(other) && other.second.provisional_endings.contains(ending.first);
    });
  });
}

}  // namespace crashbisect::engine

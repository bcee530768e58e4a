#include "engine/stages/signature_attribution.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <set>
#include <utility>

#include "base/binomial.h"
#include "crash/target.h"
#include "search/answer/claims.h"
#include "search/model/constants.h"
#include "search/policy/culprits.h"

namespace crashbisect::engine {
namespace {

using search::Position;
using PositionCounts = std::map<Position, PositionCount>;

void count_positions(const TrialHistory& history, const std::map<Position, const PointHistory*>& entries,
                     Attribution& attribution) {
  const Matching& matching = attribution.matching = match_classes(history, attribution.target);
  for (const auto& [position, entry] : entries) {
    PositionCount& count = attribution.counts[position] = {count_trials(history, *entry, matching), entry};
    for (const auto& [index, seen] : entry->classes) {
      const OutcomeClass& one = history.classes()[index];
      if (matching.matches[index] == Match::provisional && seen.trials > 0 &&
          outcome_at(*entry, one, matching))
        count.provisional_endings[one.event.signature] += seen.trials;
    }
  }
}

// Whether a known signature was seen at or below the position, and in a window at or above it too.
bool in_bad_stretch(const PositionCounts& counts, const Position& position, bool window) {
  bool below = false;
  bool above = !window;
  for (const auto& [other, count] : counts) {
    below |= count.target > 0 && search::dominates(position, other);
    above |= count.target > 0 && search::dominates(other, position);
  }
  return below && above;
}

// Whether two positions differ on one axis, with nothing but broken points between them.
bool are_neighbours(const PositionCounts& counts, Position from, const Position& to) {
  const auto [index, goal] = std::ranges::mismatch(from, to);
  if (index == from.end()) return false;
  for (const int step = *index < *goal ? 1 : -1; (*index += step) != *goal;) {
    const auto between = counts.find(from);
    if (between == counts.end() || between->second.trials == 0 ||
        between->second.clean + between->second.hits() > 0)
      return false;
  }
  return from == to;
}

PositionCount pooled(const PositionCounts& counts, const std::vector<Position>& positions) {
  PositionCount total;
  for (const Position& position : positions) {
    const PositionCount& count = counts.at(position);
    total.trials += count.trials;
    total.target += count.target;
    total.provisional += count.provisional;
    for (const auto& [signature, trials] : count.provisional_endings)
      total.provisional_endings[signature] += trials;
  }
  return total;
}

bool is_kin_of_target(const TrialHistory& history, const Matching& matching, const std::string& signature) {
  const auto& classes = history.classes();
  const Event& event = std::ranges::find(classes, signature, [](const OutcomeClass& one) {
                         return one.event.signature;
                       })->event;
  return std::ranges::any_of(classes, [&](const OutcomeClass& one) {
    return matching.matches[one.index] == Match::target && crash::are_kin(event, one.event);
  });
}

// A corrupted heap has many endings, and the bad end's few crashes may have shown only rare ones. So the
// commonest in the whole bad stretch is known too. Returns whether that is news.
bool adopt_commonest_ending(const TrialHistory& history, const std::vector<Position>& inside,
                            Attribution& attribution) {
  const PositionCount stretch = pooled(attribution.counts, inside);
  if (stretch.provisional_endings.size() < 2) return false;
  const auto& [signature, count] = *std::ranges::max_element(
      stretch.provisional_endings, {}, [](const auto& ending) { return ending.second; });
  return count > stretch.target && is_kin_of_target(history, attribution.matching, signature) &&
         attribution.target.forms.insert(signature).second;
}

// Puts the signatures of one point outside the bad stretch among the target's `forms` or `apart`, if the
// trials can tell. Returns whether they could.
bool decide_point(const TrialHistory& history, const Space& space, const Position& position,
                  const std::vector<Position>& inside, const std::vector<Position>& outside,
                  Attribution& attribution) {
  const PositionCounts& counts = attribution.counts;
  const std::map<std::string, int>& endings = counts.at(position).provisional_endings;
  std::vector<Position> alike = outside;
  std::erase_if(alike, [&](const Position& other) {
    return std::ranges::any_of(counts.at(other).provisional_endings,
                               [&](const auto& ending) { return !endings.contains(ending.first); });
  });
  const PositionCount here = pooled(counts, alike);
  const PositionCount stretch = pooled(counts, inside);
  search::HitCount in_stretch{0, stretch.trials};
  for (const auto& [signature, trials] : stretch.provisional_endings) {
    if (endings.contains(signature)) in_stretch += {trials, -trials};
  }
  const search::HitCount at_point{here.provisional, here.trials - here.provisional};
  const bool lacks_known_endings =
      search::chance_of_such_a_split({stretch.target, stretch.provisional}, here.provisional) <=
      search::attribution_risk;
  const bool goes_on = in_stretch.hits > 0 && !search::rates_differ(at_point, in_stretch);
  if (!lacks_known_endings ||
      (in_stretch.hits == 0 &&
       search::chance_of_such_a_split(at_point, stretch.trials) > search::attribution_risk)) {
    if (attribution.undecided) return false;
    attribution.undecided = position;
    attribution.urgent = here.provisional >= search::crashes_that_need_attribution;
    attribution.to_try =
        here.trials <= stretch.trials
            ? position
            : *std::ranges::max_element(inside, {}, [&](const Position& p) { return counts.at(p).target; });
    return false;
  }

  std::optional<Position> change;
  for (const Position& outer : alike) {
    for (const Position& inner : inside) {
      if (!are_neighbours(counts, outer, inner)) continue;
      const auto axis = static_cast<int>(std::ranges::mismatch(outer, inner).in1 - outer.begin());
      change = (outer < inner) != space.runs_backwards(axis) ? inner : outer;
    }
  }
  const int stretch_hits = stretch.target + stretch.provisional;
  const bool has_another_rate = search::rates_differ(at_point, {stretch_hits, stretch.trials - stretch_hits});
  std::vector<std::string> others;
  for (const auto& [signature, trials] : endings) {
    const bool is_form =
        change && !goes_on && !has_another_rate && is_kin_of_target(history, attribution.matching, signature);
    (is_form ? attribution.target.forms : attribution.target.apart).insert(signature);
    if (!is_form) others.push_back(signature);
  }
  if (others.empty() && in_stretch.hits == 0) attribution.form_changes.push_back(*change);
  if (!others.empty() && !goes_on && !attribution.alternative)
    attribution.alternative = {space.point_at(position), others};
  return true;
}

}  // namespace

Attribution attribute_crashes(const TrialHistory& history, const Space& space, Target target) {
  std::map<Position, const PointHistory*> entries;
  for (const PointHistory& entry : history.entries()) {
    if (entry.spec.conditions != target.conditions) continue;
    if (const auto position = space.position_of(entry.spec.point)) entries[*position] = &entry;
  }
  Attribution attribution{std::move(target)};
  for (bool decided_one = true; decided_one;) {
    count_positions(history, entries, attribution);
    attribution.undecided.reset();
    std::vector<Position> inside;
    std::vector<Position> outside;
    for (const auto& [position, count] : attribution.counts) {
      if (count.hits() > 0)
        (in_bad_stretch(attribution.counts, position, attribution.target.window) ? inside : outside)
            .push_back(position);
    }
    if (inside.empty()) break;
    // The nearest are decided first, since a form that joins the bad stretch may adjoin the next one.
    std::ranges::sort(outside, {}, [&](const Position& position) {
      return std::abs(std::inner_product(position.begin(), position.end(), inside[0].begin(), 0, std::plus(),
                                         std::minus()));
    });
    decided_one = adopt_commonest_ending(history, inside, attribution) ||
                  std::ranges::any_of(outside, [&](const Position& position) {
                    return decide_point(history, space, position, inside, outside, attribution);
                  });
  }
  return attribution;
}

bool bad_end_needs_ranking(const TrialHistory& history, const Target& target, const Matching& matching,
                           bool thorough) {
  const PointHistory* entry = history.find({target.bad, *target.conditions});
  if (target.kind != Target::Kind::learnt || entry == nullptr) return false;
  std::set<std::string> endings;
  std::map<std::string, int> crashes;

  for (const auto& [index, seen] : entry->classes) {
    // The endings that are already known to be one bug need no ranking among themselves.
    const Match match = matching.matches[index];
    if (match == Match::other) continue;
    const std::string& signature = history.classes()[index].event.signature;
    endings.insert(signature);
    crashes[match == Match::target ? "" : signature] += seen.trials;
  }
  std::vector<int> ranked{0};
  for (const auto& [signature, count] : crashes) ranked.push_back(count);
  std::ranges::sort(ranked, std::greater());
  const bool second_seen = std::ranges::any_of(history.classes(), [&](const OutcomeClass& one) {
    return is_fatal(one.event) && !one.job_succeeded && matching.matches[one.index] != Match::target;
  });
  // Three or more endings are those of a corrupted heap, and it doesn't matter which leads.
  if (ranked[0] == 0 || endings.size() > 2 || !(thorough || second_seen)) return false;
  if (binomial_at_least(ranked[0], ranked[0] + ranked[1], 0.5) <= search::ranking_risk) return false;
  return ranked[1] == 0 ? std::ssize(entry->counted) < search::trials_that_rank
                        : ranked[0] + ranked[1] < search::crashes_that_rank;
}

}  // namespace crashbisect::engine

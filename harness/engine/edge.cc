#include "engine/edge.h"

#include <algorithm>

namespace crashbisect {
namespace {

// If even half of the target's endings had known signatures, six unknown ones in a row would happen once
// in 64 times. The price of being wrong about that is only a longer search.
constexpr int unknown_endings_that_tell = 6;
// A corrupted heap has many endings, and the commonest may have a fifth of the hits: 25 miss it once in 250
// times. The bad end must have had a sample of them too, or its commonest is only its first.
constexpr int varied_endings_that_tell = 25;
// A crash this many times rarer than the bad end's, with a signature of its own, looks like another bug.
constexpr double rarer_factor = 4;
constexpr int trials_to_compare_rates = 10;
// The bar chart of progress has no room for more.
constexpr size_t most_beliefs_shown = 200;

using Counts = std::map<Position, RowCount>;

double hit_rate(const RowCount& count) { return count.trials > 0 ? 1.0 * count.hits() / count.trials : 0; }

bool has_hits(const Counts& counts) {
  return std::ranges::any_of(counts, [](const auto& entry) { return entry.second.hits() > 0; });
}

// Whether the crash has shown, and no point that hits has had a clean trial or a second ending.
bool never_missed(const Counts& counts) {
  return has_hits(counts) && std::ranges::none_of(counts, [](const auto& entry) {
           return entry.second.hits() > 0 && (entry.second.clean > 0 || entry.second.varied);
         });
}

bool nowhere_above(const Position& a, const Position& b) {
  return std::ranges::equal(a, b, std::less_equal());
}

class EdgeSearch {
 public:
  // What a provisional signature counts as.
  enum class Reading { doubted_hit, hit, nothing };

  EdgeSearch(Lab& lab, const Space& space, const Conditions& conditions, double patience)
      : lab_(lab),
        space_(space),
        conditions_(conditions),
        patience_(patience),
        aim_(aim_at(lab.plan(), space.bad(), space.good(), conditions)),
        bad_end_(*space.position_of(space.bad())) {
    aim_.window = space.question().window;
  }

  // Nothing if a doubted hit turned out to look like another bug.
  std::optional<Assessment> run(Reading reading) {
    std::optional<Assessment> result;
    lab_.pursue(conditions_.traced == lab_.conditions().traced ? "searching" : "searching untraced", aim_,
                conditions_.jobs, [&](int slots) { return step(reading, slots, result); });
    return result;
  }

  Counts counts() {
    const Ledger& ledger = lab_.ledger();
    for (; rows_seen_ < ledger.rows().size(); ++rows_seen_) {
      const Row& row = ledger.rows()[rows_seen_];
      if (row.probe.conditions != conditions_) continue;
      if (const auto position = space_.position_of(row.probe.point)) rows_[*position] = &row;
    }
    verdicts_ = judge_faces(ledger, aim_);
    Counts counts;
    for (const auto& [position, row] : rows_) counts[position] = count_row(ledger, *row, verdicts_);
    return counts;
  }

  // The provisional signatures at a position, as of the last call of counts.
  [[nodiscard]] std::set<std::string> provisional_at(const Position& position) const {
    std::set<std::string> signatures;
    for (const auto& [face, count] : rows_.at(position)->faces) {
      if (verdicts_.matches[face] == Match::provisional)
        signatures.insert(lab_.ledger().faces()[face].event.signature);
    }
    return signatures;
  }

  // Whether the position crashes, in ways not seen at the bad end, about as often as the bad end does.
  [[nodiscard]] bool crashes_like_bad_end(const Counts& counts, const Position& position) const {
    const auto count = counts.find(position);
    return count != counts.end() && count->second.provisional >= 3 && !much_rarer(counts, count->second);
  }

  [[nodiscard]] const Aim& aim() const { return aim_; }

 private:
  // Compared with all points that have the target, since the bad end alone may have had few trials.
  static bool much_rarer(const Counts& counts, const RowCount& count) {
    RowCount bad;
    for (const auto& [position, other] : counts) {
      if (other.target == 0) continue;
      bad.trials += other.trials;
      bad.target += other.hits();
    }
    return rarer_factor * hit_rate(count) < hit_rate(bad);
  }

  // The first position that could move the edge although it has only provisional hits.
  [[nodiscard]] std::optional<Position> doubted(const Counts& counts) const {
    const auto anchored = [](const auto& entry) { return entry.second.target > 0; };
    if (std::ranges::none_of(counts, anchored)) return std::nullopt;
    for (const auto& [position, count] : counts) {
      if (count.target > 0 || count.provisional == 0) continue;
      bool below = false;
      bool above = !aim_.window;
      for (const auto& other : counts) {
        below = below || (anchored(other) && nowhere_above(other.first, position));
        above = above || (anchored(other) && nowhere_above(position, other.first));
      }
      if (!below || !above) return position;
    }
    return std::nullopt;
  }

  [[nodiscard]] Tallies tallies(const Counts& counts, Reading reading) const {
    Tallies tallies;
    for (const auto& [position, count] : counts) {
      const int hits = reading == Reading::nothing ? count.target : count.hits();
      tallies[position] = {.hits = hits,
                           .clean = count.clean,
                           .silent = count.trials - hits - count.clean,
                           .crowded = count.crowded,
                           .running = static_cast<int>(rows_.at(position)->pending.size()),
                           .untestable = count.untestable,
                           .varied = count.varied};
    }
    for (const Probe& probe : lab_.awaited()) {
      if (const auto position = space_.position_of(probe.point)) ++tallies[*position].running;
    }
    return tallies;
  }

  Demand step(Reading reading, int slots, std::optional<Assessment>& result) {
    const Counts now = counts();
    const double trial_seconds = lab_.ledger().mean_seconds().value_or(1);
    // Among combinations every step needs a new environment, so for a sure crash repeats only put the build
    // off.
    const bool builds_are_free = lab_.closed() || (bad_end_.size() > 1 && never_missed(now));
    const Costs costs = [&](const Position& position) {
      return Cost{trial_seconds,
                  builds_are_free ? 0 : lab_.workshop().seconds_to_ready(space_.point_at(position))};
    };
    const std::optional<Position> doubt = reading == Reading::doubted_hit ? doubted(now) : std::nullopt;
    result = assess(space_.question(), tallies(now, reading), costs, doubt ? 0 : slots);
    Demand demand = demand_for(*result);
    spare_repeats_during_builds(demand, now);
    if (doubt) {
      resolve_doubt(demand, now, *doubt, slots);
      result.reset();
    }
    if (!has_hits(now) && lab_.budget_used() >= patience_) demand.done = true;
    return demand;
  }

  // More trials show a known signature at the doubted position, or that its crash is another one.
  void resolve_doubt(Demand& demand, const Counts& counts, const Position& doubt, int slots) const {
    const RowCount& count = counts.at(doubt);
    const RowCount bad = counts.contains(bad_end_) ? counts.at(bad_end_) : RowCount{};
    const bool varied = provisional_at(doubt).size() > 1 || bad.provisional > 0;
    const bool rare = count.trials >= trials_to_compare_rates && much_rarer(counts, count);
    // A rare crash may be a faint start, with one of the target's endings that the bad end has yet to show.
    const bool target_varies = std::ranges::any_of(
        counts, [](const auto& entry) { return entry.second.target > 0 && entry.second.varied; });
    const int wanted_at_bad_end = rare && target_varies ? varied_endings_that_tell
                                  : varied              ? count.provisional
                                                        : 0;
    const bool bad_end_lags = bad.hits() > 0 && bad.hits() < wanted_at_bad_end;
    const bool told = count.provisional >= (varied ? varied_endings_that_tell : unknown_endings_that_tell);
    demand.done = !bad_end_lags && (told || rare);
    demand.probes.assign(slots, {space_.point_at(bad_end_lags ? bad_end_ : doubt), conditions_});
  }

  // Of a crash that has never missed, a second trial at a point serves only to confirm it, which a trial
  // that overlaps a build can't.
  void spare_repeats_during_builds(Demand& demand, const Counts& counts) const {
    if (!never_missed(counts)) return;
    const auto ready = [&](const Probe& probe) {
      return lab_.workshop().state(probe.point) == Workshop::State::ready;
    };
    if (!lab_.workshop().noisy() && std::ranges::all_of(demand.probes, ready)) return;
    std::erase_if(demand.probes, [&](const Probe& probe) {
      const Row* row = lab_.ledger().find(probe);
      return ready(probe) && row != nullptr && row->marks.size() + row->pending.size() > 0;
    });
  }

  [[nodiscard]] Demand demand_for(const Assessment& assessment) const {
    Demand demand{.done = assessment.settled, .trials_left = assessment.trials_left};
    for (const Position& position : assessment.next)
      demand.probes.push_back({space_.point_at(position), conditions_});
    for (const Position& position : assessment.likely) demand.likely.push_back(space_.point_at(position));
    // Long posteriors are summed in runs, each under its first point.
    const size_t run = assessment.posterior.size() / most_beliefs_shown + 1;
    for (size_t i = 0; i < assessment.posterior.size(); ++i) {
      if (i % run == 0) demand.posterior.push_back({space_.point_at(assessment.posterior[i].first), 0});
      demand.posterior.back().probability += assessment.posterior[i].second;
    }
    return demand;
  }

  Lab& lab_;
  const Space& space_;
  const Conditions conditions_;
  const double patience_;
  Aim aim_;
  const Position bad_end_;
  std::map<Position, const Row*> rows_;
  size_t rows_seen_ = 0;
  Verdicts verdicts_;
};

// Turns `strict` into a range that reaches back to the edge of `lenient`.
void widen_to(Finding& strict, const Finding& lenient) {
  strict.status = Status::range;
  strict.confidence = std::min(strict.confidence, lenient.confidence);
  strict.candidates =
      lenient.status == Status::range ? lenient.candidates : std::vector<Position>{*lenient.first_bad};
  Position step = *lenient.first_bad;
  for (size_t d = 0; d < step.size(); ++d) {
    while (step[d] != (*strict.first_bad)[d]) {
      step[d] += step[d] < (*strict.first_bad)[d] ? 1 : -1;
      strict.candidates.push_back(step);
    }
  }
  strict.last_good = lenient.last_good;
  strict.excluded_rate = lenient.excluded_rate;
  strict.safe = lenient.safe;
}

// The search again, with provisional signatures saying nothing.
void search_strictly(EdgeSearch& search, const Space& space, Edge& edge) {
  edge.assessment = *search.run(EdgeSearch::Reading::nothing);
  Finding& finding = edge.assessment.finding;
  // The release before the edge may have the same bug under another signature: then it can't be called good.
  if (finding.first_bad && finding.last_good &&
      search.crashes_like_bad_end(search.counts(), *finding.last_good)) {
    const Assessment lenient = *search.run(EdgeSearch::Reading::hit);
    if (!lenient.settled) edge.assessment = lenient;
    if (lenient.settled && lenient.finding.first_bad && lenient.finding.last_good)
      widen_to(finding, lenient.finding);
  }
  for (const auto& [position, count] : search.counts()) {
    if (count.target > 0 || count.provisional == 0) continue;
    const bool on_bad_side = finding.first_bad && nowhere_above(*finding.first_bad, position) &&
                             (!finding.last_bad || nowhere_above(position, *finding.last_bad));
    if (on_bad_side) continue;
    const std::set<std::string> signatures = search.provisional_at(position);
    edge.strays.insert(signatures.begin(), signatures.end());
    if (!edge.alternative)
      edge.alternative = {space.point_at(position), {signatures.begin(), signatures.end()}};
  }
}

}  // namespace

Aim aim_at(const Plan& plan, const Point& bad, const std::optional<Point>& good,
           const std::optional<Conditions>& conditions) {
  const Aim::Kind unexpected = plan.settings.mode == Mode::run ? Aim::Kind::any_crash : Aim::Kind::learnt;
  return {plan.recipe.expect.empty() ? unexpected : Aim::Kind::expected, bad, good, conditions};
}

Edge find_edge(Lab& lab, const Space& space, const Conditions& conditions, double patience) {
  EdgeSearch search(lab, space, conditions, patience);
  Edge edge{.aim = search.aim()};
  if (std::optional<Assessment> assessment = search.run(EdgeSearch::Reading::doubted_hit)) {
    edge.assessment = std::move(*assessment);
  } else {
    search_strictly(search, space, edge);
  }
  for (const auto& [position, count] : search.counts()) {
    if (count.trials > 0) edge.tried.insert(position);
  }
  return edge;
}

}  // namespace crashbisect

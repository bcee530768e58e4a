#include "engine/stages/edge.h"

#include <algorithm>

#include "engine/stages/signature_attribution.h"
#include "search/policy/culprits.h"

namespace crashbisect {
namespace {

// The bar chart of progress has no room for more.
constexpr size_t most_beliefs_shown = 200;

bool has_hits(const PositionCounts& counts) {
  return std::ranges::any_of(counts, [](const auto& entry) { return entry.second.hits() > 0; });
}

// Whether the crash has shown, and no point that hits has had a clean trial or a second ending.
bool never_missed(const PositionCounts& counts) {
  return has_hits(counts) && std::ranges::none_of(counts, [](const auto& entry) {
           return entry.second.hits() > 0 && (entry.second.clean > 0 || entry.second.varied);
         });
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

  PositionCounts counts() {
    const Ledger& ledger = lab_.ledger();
    for (; rows_seen_ < ledger.rows().size(); ++rows_seen_) {
      const Row& row = ledger.rows()[rows_seen_];
      if (row.probe.conditions != conditions_) continue;
      if (const auto position = space_.position_of(row.probe.point)) rows_[*position] = &row;
    }
    const Verdicts verdicts = judge_faces(ledger, aim_);
    PositionCounts counts;
    for (const auto& [position, row] : rows_) {
      PositionCount& count = counts[position] = {count_row(ledger, *row, verdicts)};
      for (const auto& [index, seen] : row->faces) {
        const Face& face = ledger.faces()[index];
        if (verdicts.matches[index] == Match::provisional && seen.trials > 0 &&
            outcome_at(*row, face, verdicts))
          count.provisional_endings[face.event.signature] += seen.trials;
      }
    }
    return counts;
  }

  [[nodiscard]] const Aim& aim() const { return aim_; }

 private:
  [[nodiscard]] Tallies tallies(const PositionCounts& counts, Reading reading) const {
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
    const PositionCounts now = counts();
    const double trial_seconds = lab_.ledger().mean_seconds().value_or(1);
    // Among combinations every step needs a new environment, so for a sure crash repeats only put the build
    // off.
    const bool builds_are_free = lab_.closed() || (bad_end_.size() > 1 && never_missed(now));
    const Costs costs = [&](const Position& position) {
      return Cost{trial_seconds,
                  builds_are_free ? 0 : lab_.workshop().seconds_to_ready(space_.point_at(position))};
    };
    const Doubts doubts(now, bad_end_);
    const std::optional<Position> doubt =
        reading == Reading::doubted_hit ? doubts.doubted(aim_.window) : std::nullopt;
    result = assess(space_.question(), tallies(now, reading), costs, doubt ? 0 : slots);
    Demand demand = demand_for(*result);
    spare_repeats_during_builds(demand, now);
    if (doubt) {
      const std::optional<Position> probe = doubts.probe_for(*doubt);
      demand.done = !probe;
      demand.probes.assign(slots, {space_.point_at(probe.value_or(*doubt)), conditions_});
      result.reset();
    } else if (aim_.kind == Aim::Kind::learnt && doubts.needs_ranking()) {
      demand.done = result->settled = false;
      demand.probes.assign(slots, {space_.bad(), conditions_});
    }
    if (!has_hits(now) && lab_.budget_used() >= patience_) demand.done = true;
    return demand;
  }

  // Of a crash that has never missed, a second trial at a point serves only to confirm it, which a trial
  // that overlaps a build can't.
  void spare_repeats_during_builds(Demand& demand, const PositionCounts& counts) const {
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
      Doubts(search.counts(), *space.position_of(space.bad())).crashes_like_bad_end(*finding.last_good)) {
    const Assessment lenient = *search.run(EdgeSearch::Reading::hit);
    if (!lenient.settled) edge.assessment = lenient;
    if (lenient.settled && lenient.finding.first_bad && lenient.finding.last_good)
      widen_to(finding, lenient.finding);
  }
  for (const auto& [position, count] : search.counts()) {
    if (count.target > 0 || count.provisional == 0) continue;
    const bool on_bad_side = finding.first_bad && dominates(position, *finding.first_bad) &&
                             (!finding.last_bad || dominates(*finding.last_bad, position));
    if (on_bad_side) continue;
    std::vector<std::string> signatures;
    for (const auto& [signature, trials] : count.provisional_endings) signatures.push_back(signature);
    edge.strays.insert(signatures.begin(), signatures.end());
    if (!edge.alternative) edge.alternative = {space.point_at(position), signatures};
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

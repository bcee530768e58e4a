#include "engine/stages/edge.h"

#include <algorithm>

#include "engine/stages/signature_attribution.h"
#include "search/policy/culprits.h"

namespace crashbisect::engine {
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

  EdgeSearch(const StageInput& input, const Space& space, const Conditions& conditions, double patience)
      : input_(input),
        space_(space),
        conditions_(conditions),
        patience_(patience),
        rule_(target_rule_for(input.plan, space.bad(), space.good(), conditions)),
        bad_end_(*space.position_of(space.bad())) {
    rule_.window = space.question().window;
  }

  // Nothing while a hit is in doubt. Sets `batch` if it needs trials and no earlier reading did.
  std::optional<search::Assessment> run(Reading reading) {
    std::optional<search::Assessment> result;
    std::optional<TrialBatch> wanted = step(reading, input_.capacity.slots(conditions_.jobs), result);
    if (!batch) batch = std::move(wanted);
    return result;
  }

  std::optional<TrialBatch> batch;

  PositionCounts counts() {
    const TrialHistory& history = input_.history;
    for (; entries_seen_ < history.entries().size(); ++entries_seen_) {
      const PointHistory& entry = history.entries()[entries_seen_];
      if (entry.spec.conditions != conditions_) continue;
      if (const auto position = space_.position_of(entry.spec.point)) entries_[*position] = &entry;
    }
    const Matching matching = match_classes(history, rule_);
    PositionCounts counts;
    for (const auto& [position, entry] : entries_) {
      PositionCount& count = counts[position] = {count_trials(history, *entry, matching)};
      for (const auto& [index, seen] : entry->classes) {
        const OutcomeClass& outcome_class = history.classes()[index];
        if (matching.matches[index] == Match::provisional && seen.trials > 0 &&
            outcome_at(*entry, outcome_class, matching))
          count.provisional_endings[outcome_class.event.signature] += seen.trials;
      }
    }
    return counts;
  }

  [[nodiscard]] const TargetRule& rule() const { return rule_; }

 private:
  [[nodiscard]] search::Tallies tallies(const PositionCounts& counts, Reading reading) const {
    search::Tallies tallies;
    for (const auto& [position, count] : counts) {
      const int hits = reading == Reading::nothing ? count.target : count.hits();
      tallies[position] = {.hits = hits,
                           .clean = count.clean,
                           .silent = count.trials - hits - count.clean,
                           .crowded = count.crowded,
                           .running = static_cast<int>(entries_.at(position)->pending.size()),
                           .untestable = count.untestable,
                           .varied = count.varied};
    }
    for (const TrialSpec& spec : input_.capacity.awaiting_build) {
      if (const auto position = space_.position_of(spec.point)) ++tallies[*position].running;
    }
    return tallies;
  }

  std::optional<TrialBatch> step(Reading reading, int slots, std::optional<search::Assessment>& result) {
    const PositionCounts now = counts();
    const double trial_seconds = input_.history.mean_seconds().value_or(1);
    // Among combinations every step needs a new environment, so for a sure crash repeats only put the build
    // off.
    const bool builds_are_free = input_.capacity.stopped || (bad_end_.size() > 1 && never_missed(now));
    const search::Costs costs = [&](const search::Position& position) {
      return search::Cost{trial_seconds,
                          builds_are_free ? 0 : input_.capacity.seconds_to_ready(space_.point_at(position))};
    };
    const SignatureAttribution attribution(now, bad_end_);
    const std::optional<search::Position> doubt =
        reading == Reading::doubted_hit ? attribution.doubted(rule_.window) : std::nullopt;
    result = search::assess(space_.question(), tallies(now, reading), costs, doubt ? 0 : slots);
    TrialBatch batch = batch_for(*result);
    bool done = result->settled;
    spare_repeats_during_builds(batch, now);
    if (doubt) {
      const std::optional<search::Position> spec = attribution.position_to_try(*doubt);
      done = !spec;
      batch.trials.assign(slots, {space_.point_at(spec.value_or(*doubt)), conditions_});
      result.reset();
    } else if (rule_.kind == TargetRule::Kind::learnt && attribution.needs_ranking()) {
      done = result->settled = false;
      batch.trials.assign(slots, {space_.bad(), conditions_});
    }
    if (!has_hits(now) && patience_ < 1 && input_.capacity.budget_used >= patience_) done = true;
    return done ? std::nullopt : std::optional(std::move(batch));
  }

  // Of a crash that has never missed, a second trial at a point serves only to confirm it, which a trial
  // that overlaps a build can't.
  void spare_repeats_during_builds(TrialBatch& batch, const PositionCounts& counts) const {
    if (!never_missed(counts)) return;
    const auto ready = [&](const TrialSpec& spec) {
      return input_.capacity.state(spec.point) == EnvironmentState::ready;
    };
    if (!input_.capacity.building && std::ranges::all_of(batch.trials, ready)) return;
    std::erase_if(batch.trials, [&](const TrialSpec& spec) {
      const PointHistory* entry = input_.history.find(spec);
      return ready(spec) && entry != nullptr && entry->counted.size() + entry->pending.size() > 0;
    });
  }

  [[nodiscard]] TrialBatch batch_for(const search::Assessment& assessment) const {
    TrialBatch batch{.activity = conditions_.traced == input_.conditions().traced
                                     ? Activity::searching
                                     : Activity::searching_untraced,
                     .rule = rule_,
                     .width = conditions_.jobs,
                     .trials_left = assessment.trials_left};
    for (const search::Position& position : assessment.next)
      batch.trials.push_back({space_.point_at(position), conditions_});
    for (const search::Position& position : assessment.likely)
      batch.likely.push_back(space_.point_at(position));
    // Long posteriors are summed in runs, each under its first point.
    const size_t run = assessment.posterior.size() / most_beliefs_shown + 1;
    for (size_t i = 0; i < assessment.posterior.size(); ++i) {
      if (i % run == 0) batch.posterior.push_back({space_.point_at(assessment.posterior[i].first), 0});
      batch.posterior.back().probability += assessment.posterior[i].second;
    }
    return batch;
  }

  const StageInput& input_;
  const Space& space_;
  const Conditions conditions_;
  const double patience_;
  TargetRule rule_;
  const search::Position bad_end_;
  std::map<search::Position, const PointHistory*> entries_;
  size_t entries_seen_ = 0;
};

// Turns `strict` into a range that reaches back to the edge of `lenient`.
void widen_to(search::Finding& strict, const search::Finding& lenient) {
  strict.status = Status::range;
  strict.confidence = std::min(strict.confidence, lenient.confidence);
  strict.candidates = lenient.status == Status::range ? lenient.candidates
                                                      : std::vector<search::Position>{*lenient.first_bad};
  search::Position step = *lenient.first_bad;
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
  search::Finding& finding = edge.assessment.finding;
  // The release before the edge may have the same bug under another signature: then it can't be called good.
  if (finding.first_bad && finding.last_good &&
      SignatureAttribution(search.counts(), *space.position_of(space.bad()))
          .crashes_like_bad_end(*finding.last_good)) {
    const search::Assessment lenient = *search.run(EdgeSearch::Reading::hit);
    if (!lenient.settled) edge.assessment = lenient;
    if (lenient.settled && lenient.finding.first_bad && lenient.finding.last_good)
      widen_to(finding, lenient.finding);
  }
  for (const auto& [position, count] : search.counts()) {
    if (count.target > 0 || count.provisional == 0) continue;
    const bool on_bad_side = finding.first_bad && search::dominates(position, *finding.first_bad) &&
                             (!finding.last_bad || search::dominates(*finding.last_bad, position));
    if (on_bad_side) continue;
    std::vector<std::string> signatures;
    for (const auto& [signature, trials] : count.provisional_endings) signatures.push_back(signature);
    edge.strays.insert(signatures.begin(), signatures.end());
    if (!edge.alternative) edge.alternative = {space.point_at(position), signatures};
  }
}

}  // namespace

TargetRule target_rule_for(const Plan& plan, const Point& bad, const std::optional<Point>& good,
                           const std::optional<Conditions>& conditions) {
  const TargetRule::Kind unexpected =
      plan.settings.mode == Mode::run ? TargetRule::Kind::any_crash : TargetRule::Kind::learnt;
  return {plan.recipe.expect.empty() ? unexpected : TargetRule::Kind::expected, bad, good, conditions};
}

Edge find_edge(const StageInput& input, const Space& space, const Conditions& conditions, double patience) {
  EdgeSearch search(input, space, conditions, patience);
  Edge edge{.rule = search.rule()};
  if (std::optional<search::Assessment> assessment = search.run(EdgeSearch::Reading::doubted_hit)) {
    edge.assessment = std::move(*assessment);
  } else {
    search_strictly(search, space, edge);
  }
  for (const auto& [position, count] : search.counts()) {
    if (count.trials > 0) edge.tried.insert(position);
  }
  edge.batch = search.batch;
  return edge;
}

TargetRule follow_up_rule(const Plan& plan) {
  TargetRule rule = target_rule_for(plan, plan.bad, std::nullopt, std::nullopt);
  if (rule.kind == TargetRule::Kind::learnt) rule.known = plan.earlier.target;
  return rule;
}

}  // namespace crashbisect::engine

#include "engine/history/trial_history.h"

#include <algorithm>

#include "crash/judge.h"
#include "crash/target.h"

namespace crashbisect::engine {

Event event_of(const store::StoredTrial& trial) {
  const Observation& seen = trial.observation;
  if (!trial.unbuildable && seen.ending != Ending::unsupported) return crash::judge(seen);
  return {.kind = trial.unbuildable ? Outcome::unbuildable : Outcome::unsupported, .message = seen.reason};
}

const PointHistory* TrialHistory::find(const TrialSpec& spec) const {
  const auto index = row_index_.find(spec);
  return index == row_index_.end() ? nullptr : &rows_[index->second];
}

std::optional<double> TrialHistory::mean_seconds() const {
  if (timed_ == 0) return std::nullopt;
  return seconds_ / timed_;
}

PointHistory& TrialHistory::row_for(const TrialSpec& spec) {
  const auto [index, added] = row_index_.try_emplace(spec, rows_.size());
  if (added) rows_.push_back({.spec = spec});
  return rows_[index->second];
}

std::int64_t TrialHistory::launch(const TrialSpec& spec) {
  row_for(spec).pending[++last_id_];
  return last_id_;
}

void TrialHistory::forget(const TrialSpec& spec, std::int64_t id) {
  PointHistory& row = row_for(spec);
  row.pending.erase(id);
  count_prefix(row);
}

int TrialHistory::class_for(const store::StoredTrial& trial, Event event) {
  const bool ran = event.kind != Outcome::unbuildable && event.kind != Outcome::unsupported;
  const bool expected =
      ran && event.kind != Outcome::pass && !expectation_.empty() && crash::meets(expectation_, event);
  const auto [index, added] = class_index_.try_emplace(
      {event.kind, ran ? event.signature : event.message, expected, trial.fell_back, trial.tentative},
      static_cast<int>(classes_.size()));
  if (added) {
    event.threads = {};
    classes_.push_back({std::move(event), expected, trial.fell_back, trial.tentative, trial.observation.id});
  }
  return index->second;
}

void TrialHistory::record(const store::StoredTrial& trial, Event event) {
  const Observation& seen = trial.observation;
  PointHistory& row = row_for({trial.point, trial.conditions});
  last_id_ = std::max(last_id_, seen.id);
  ++finished_;
  if (seen.seconds > 0) ++timed_;
  seconds_ += seen.seconds;
  if (event.kind == Outcome::pass) slowest_pass_ = std::max(slowest_pass_, seen.seconds);
  if (event.kind == Outcome::hang) (trial.tentative ? row.overran : row.hang_confirmed) = true;

  const int outcome_class = class_for(trial, std::move(event));
  if (!seen.node.empty()) ++row.classes[outcome_class].nodes[seen.node];
  row.pending[seen.id] = CountedTrial{outcome_class, static_cast<float>(seen.seconds), trial.crowded};
  count_prefix(row);
}

void TrialHistory::count_prefix(PointHistory& row) {
  while (!row.pending.empty() && row.pending.begin()->second) {
    const CountedTrial mark = *row.pending.begin()->second;
    row.pending.erase(row.pending.begin());
    row.counted.push_back(mark);
    row.seconds += mark.seconds;
    ClassCount& count = row.classes[mark.outcome_class];
    ++count.trials;
    count.crowded += mark.crowded;
  }
}

}  // namespace crashbisect::engine

#include "engine/history/trial_history.h"

#include <algorithm>

#include "crash/judge.h"
#include "crash/target.h"

namespace crashbisect {

Event event_of(const StoredTrial& trial) {
  const Observation& seen = trial.observation;
  if (!trial.unbuildable && seen.ending != Ending::unsupported) return judge(seen);
  return {.kind = trial.unbuildable ? Outcome::unbuildable : Outcome::unsupported, .message = seen.reason};
}

const Row* Ledger::find(const Probe& probe) const {
  const auto index = row_index_.find(probe);
  return index == row_index_.end() ? nullptr : &rows_[index->second];
}

std::optional<double> Ledger::mean_seconds() const {
  if (timed_ == 0) return std::nullopt;
  return seconds_ / timed_;
}

Row& Ledger::row_for(const Probe& probe) {
  const auto [index, added] = row_index_.try_emplace(probe, rows_.size());
  if (added) rows_.push_back({.probe = probe});
  return rows_[index->second];
}

std::int64_t Ledger::launch(const Probe& probe) {
  row_for(probe).pending[++last_id_];
  return last_id_;
}

void Ledger::forget(const Probe& probe, std::int64_t id) {
  Row& row = row_for(probe);
  row.pending.erase(id);
  count_prefix(row);
}

int Ledger::face_for(const StoredTrial& trial, Event event) {
  const bool ran = event.kind != Outcome::unbuildable && event.kind != Outcome::unsupported;
  const bool expected =
      ran && event.kind != Outcome::pass && !expectation_.empty() && meets(expectation_, event);
  const auto [index, added] = face_index_.try_emplace(
      {event.kind, ran ? event.signature : event.message, expected, trial.fell_back, trial.tentative},
      static_cast<int>(faces_.size()));
  if (added) {
    event.threads = {};
    faces_.push_back({std::move(event), expected, trial.fell_back, trial.tentative, trial.observation.id});
  }
  return index->second;
}

void Ledger::record(const StoredTrial& trial, Event event) {
  const Observation& seen = trial.observation;
  Row& row = row_for({trial.point, trial.conditions});
  last_id_ = std::max(last_id_, seen.id);
  ++finished_;
  if (seen.seconds > 0) ++timed_;
  seconds_ += seen.seconds;
  if (event.kind == Outcome::pass) slowest_pass_ = std::max(slowest_pass_, seen.seconds);
  if (event.kind == Outcome::hang) (trial.tentative ? row.overran : row.hang_confirmed) = true;

  const int face = face_for(trial, std::move(event));
  if (!seen.node.empty()) ++row.faces[face].nodes[seen.node];
  row.pending[seen.id] = CountedTrial{face, static_cast<float>(seen.seconds), trial.crowded};
  count_prefix(row);
}

void Ledger::count_prefix(Row& row) {
  while (!row.pending.empty() && row.pending.begin()->second) {
    const CountedTrial mark = *row.pending.begin()->second;
    row.pending.erase(row.pending.begin());
    row.marks.push_back(mark);
    row.seconds += mark.seconds;
    FaceCount& count = row.faces[mark.face];
    ++count.trials;
    count.crowded += mark.crowded;
  }
}

}  // namespace crashbisect

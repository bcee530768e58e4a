#include "engine/stages/cells.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "model/codec.h"
#include "search/model/rates.h"

namespace crashbisect::engine {
namespace {

std::vector<Axis> all_axes(const Plan& plan, const Conclusion& conclusion) {
  std::vector<Axis> axes = plan.axes;
  for (const Axis& added : conclusion.added_axes) {
    const auto known = std::ranges::find(axes, added.id, &Axis::id);
    if (known == axes.end()) {
      axes.push_back(added);
      continue;
    }
    const std::set<std::string> present(known->values.begin(), known->values.end());
    std::ranges::copy_if(added.values, std::back_inserter(known->values),
                         [&](const std::string& value) { return !present.contains(value); });
  }
  return axes;
}

// By the first axis, then the next; at one point, the answer's own conditions first.
std::vector<const PointHistory*> entries_in_axis_order(const TrialHistory& history,
                                                       const std::vector<Axis>& axes,
                                                       const Conditions& first) {
  std::vector<std::pair<std::vector<size_t>, const PointHistory*>> keyed;
  for (const PointHistory& entry : history.entries()) keyed.push_back({{}, &entry});
  for (const Axis& axis : axes) {
    std::unordered_map<std::string, size_t> places;
    for (size_t i = 0; i < axis.values.size(); ++i) places.emplace(axis.values[i], i);
    for (auto& [key, entry] : keyed) {
      const auto value = entry->spec.point.find(axis.id);
      const auto place = value == entry->spec.point.end() ? places.end() : places.find(value->second);
      key.push_back(place == places.end() ? axis.values.size() : place->second);
    }
  }
  for (auto& [key, entry] : keyed) key.push_back(entry->spec.conditions != first);
  std::ranges::stable_sort(keyed, {}, &decltype(keyed)::value_type::first);
  std::vector<const PointHistory*> entries;
  for (const auto& [key, entry] : keyed) entries.push_back(entry);
  return entries;
}

Cell cell_of(const TrialHistory& history, const PointHistory& entry, const Matching& matching) {
  const PointCount count = count_trials(history, entry, matching);
  // Where a point has hit, every finished trial counts in its rate; elsewhere only the clean ones say
  // anything.
  Cell cell{
      .point = entry.spec.point,
      .conditions = entry.spec.conditions,
      .trials = count.trials,
      .hits = count.hits(),
      .rate = search::rate_interval(count.hits(), count.hits() > 0 ? count.trials : count.clean),
      .mean_seconds = entry.counted.empty() ? 0 : entry.seconds / static_cast<double>(entry.counted.size())};
  int commonest = 0;
  for (const auto& [index, seen] : entry.classes) {
    const OutcomeClass& outcome_class = history.classes()[index];
    const std::optional<Outcome> outcome = outcome_at(entry, outcome_class, matching);
    if (!outcome || seen.trials == 0) continue;
    cell.outcomes[*outcome] += seen.trials;
    if (*outcome == Outcome::pass || matching.matches[index] != Match::other || seen.trials <= commonest)
      continue;
    commonest = seen.trials;
    cell.reason = failure_of(outcome_class);
  }
  return cell;
}

// Whether a point of a diagnosis belongs to the search that gave its answer.
bool is_searched(const Point& point, const Point& bad_end, const std::vector<Axis>& axes) {
  return std::ranges::all_of(bad_end, [&](const auto& setting) { return point.contains(setting.first); }) &&
         std::ranges::all_of(point, [&](const auto& setting) {
           return std::ranges::count(axes, setting.first, &Axis::id) > 0;
         });
}

}  // namespace

Matching final_matching(const TrialHistory& history, const Conclusion& conclusion) {
  Matching matching = match_classes(history, conclusion.targets.front());
  for (const Target& target : conclusion.targets) {
    const Matching more = match_classes(history, target);
    for (size_t i = 0; i < more.matches.size(); ++i)
      matching.matches[i] = std::min(matching.matches[i], more.matches[i]);
  }
  return matching;
}

Summary count_cells(const Plan& plan, const TrialHistory& history, const Conclusion& conclusion,
                    std::vector<const PointHistory*>& listed) {
  const Matching matching = final_matching(history, conclusion);
  Summary summary{.budget_spent = !conclusion.complete(),
                  .axes = all_axes(plan, conclusion),
                  .answer = conclusion.answer,
                  .findings = conclusion.findings,
                  .ends = conclusion.ends};
  for (const PointHistory* entry : entries_in_axis_order(history, summary.axes, conclusion.conditions)) {
    Cell cell = cell_of(history, *entry, matching);
    summary.trials += cell.trials;
    // Cells describe the user's own workload.
    if (entry->spec.workload != WorkloadEdit{} || (summary.ends && !entry->runs_the_job())) continue;
    if (summary.ends && !is_searched(cell.point, summary.ends->bad, summary.axes)) {
      if (cell.trials > 0) summary.combinations.push_back(std::move(cell));
      continue;
    }
    listed.push_back(entry);
    if (entry->overruns > 0 && !entry->hang_confirmed) {
      summary.notes.push_back(make_note(entry->only_overran() ? NoteKind::never_ended : NoteKind::slow_trial,
                                        describe(cell.point)));
    }
    if (cell.trials == 0) continue;
    if (const auto lock = history.locks.find(environment_axes(cell.point)); lock != history.locks.end()) {
      cell.lock = sha256(encode(lock->second)).substr(0, 12);
      summary.locks[cell.lock] = lock->second;
    }
    summary.cells.push_back(std::move(cell));
  }
  summary.notes.insert(summary.notes.end(), conclusion.notes.begin(), conclusion.notes.end());
  return summary;
}

}  // namespace crashbisect::engine

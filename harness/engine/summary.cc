#include "engine/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/text.h"
#include "crash/judge.h"
#include "model/codec.h"
#include "search/model/rates.h"

namespace crashbisect::engine {
namespace {

// A workload whose every error reads differently must not make the report endless.
constexpr size_t most_signatures = 100;

Matching final_verdicts(const TrialHistory& history, const Conclusion& conclusion) {
  Matching matching = match_classes(history, conclusion.rules.front());
  for (const Target& rule : conclusion.rules) {
    const Matching more = match_classes(history, rule);
    for (size_t i = 0; i < more.matches.size(); ++i)
      matching.matches[i] = std::min(matching.matches[i], more.matches[i]);
  }
  return matching;
}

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
    cell.reason = outcome_class.event.kind == Outcome::pass
                      ? (outcome_class.skipped_tests.empty()
                             ? "its framework found no accelerator, unlike the one that hits"
                             : "pytest skipped the test")
                  : outcome_class.event.signature.empty() ? outcome_class.event.message
                                                          : headline(outcome_class.event);
  }
  return cell;
}

// The outcome_class under which a trial is listed. An untraced hit joins the traced one that it confirms,
// which has the stacks.
const OutcomeClass& listed_class(const TrialHistory& history, const PointHistory& entry, int index,
                                 const Matching& matching) {
  const OutcomeClass& outcome_class = history.classes()[index];
  if (entry.spec.conditions.traced || matching.matches[index] != Match::target) return outcome_class;
  for (size_t i = 0; i < history.classes().size(); ++i) {
    const Event& other = history.classes()[i].event;
    const bool alike = other.kind == outcome_class.event.kind && other.signal == outcome_class.event.signal &&
                       other.message == outcome_class.event.message;
    if (alike && matching.matches[i] == Match::target) return history.classes()[i];
  }
  return outcome_class;
}

std::vector<SignatureSummary> signatures_of(const Plan& plan, const TrialRecorder& recorder,
                                            const std::vector<const PointHistory*>& entries,
                                            const Matching& matching) {
  struct Group {
    SignatureSummary summary;
    std::int64_t example = 0;
  };
  std::map<std::pair<std::string, Match>, Group> groups;
  for (const PointHistory* entry : entries) {
    for (const auto& [index, seen] : entry->classes) {
      const OutcomeClass& outcome_class = recorder.history().classes()[index];
      if (outcome_class.event.signature.empty() || seen.trials == 0 ||
          !outcome_at(*entry, outcome_class, matching))
        continue;
      const OutcomeClass& listed =
          plan.settings.trace ? listed_class(recorder.history(), *entry, index, matching) : outcome_class;
      Group& group = groups[{listed.event.signature, matching.matches[index]}];
      SignatureSummary& summary = group.summary;
      if (summary.count == 0) group.example = listed.example;
      summary.match = matching.matches[index];
      summary.count += seen.trials;
      if (summary.sightings.empty() || summary.sightings.back().point != entry->spec.point) {
        summary.sightings.push_back({entry->spec.point, 0});
      }
      summary.sightings.back().count += seen.trials;
      for (const auto& [node, count] : seen.nodes) summary.nodes[node] += count;
    }
  }
  std::vector<Group> ranked;
  for (auto& [key, group] : groups) ranked.push_back(std::move(group));
  std::ranges::stable_sort(ranked, {},
                           [](const Group& g) { return std::pair(g.summary.match, -g.summary.count); });
  ranked.resize(std::min(ranked.size(), most_signatures));

  std::vector<SignatureSummary> signatures;
  for (auto& [summary, example] : ranked) {
    Observation observation = recorder.store().observation(example);
    summary.event = crash::judge(observation);
    summary.event.owner = recorder.store().value(owner_key(summary.event)).value_or("");
    summary.output = std::move(observation.output);
    summary.errors = std::move(observation.errors);
    summary.libraries = std::move(observation.libraries);
    signatures.push_back(std::move(summary));
  }
  return signatures;
}

// Flags hits that all came from one node, where chance would seldom do that.
std::optional<Note> lone_node_note(const TrialHistory& history, const Matching& matching) {
  constexpr double chance_limit = 0.05;
  std::map<std::string, int> hits;
  std::map<std::string, int> trials;
  int total = 0;
  for (const PointHistory& entry : history.entries()) {
    if (count_trials(history, entry, matching).hits() == 0) continue;
    for (const auto& [index, seen] : entry.classes) {
      for (const auto& [node, count] : seen.nodes) {
        trials[node] += count;
        total += count;
        if (matching.matches[index] != Match::other) hits[node] += count;
      }
    }
  }
  if (hits.size() != 1) return std::nullopt;
  const auto& [node, count] = *hits.begin();
  if (std::pow(1.0 * trials[node] / total, count) >= chance_limit) return std::nullopt;
  return make_note(NoteKind::hits_on_one_node, count, node, total - trials[node]);
}

}  // namespace

Summary summarize(const Plan& plan, const TrialRecorder& recorder, const Conclusion& conclusion,
                  double seconds) {
  const TrialHistory& history = recorder.history();
  const Matching matching = final_verdicts(history, conclusion);
  Summary summary{.budget_spent = !conclusion.complete(),
                  .seconds = seconds,
                  .axes = all_axes(plan, conclusion),
                  .answer = conclusion.answer,
                  .stand_ins = recorder.store().stand_ins(),
                  .notes = recorder.store().notes(),
                  .findings = conclusion.findings};
  const std::vector<const PointHistory*> entries =
      entries_in_axis_order(history, summary.axes, conclusion.conditions);
  const std::map<Point, Lock>& locks = history.locks;
  for (const PointHistory* entry : entries) {
    if (entry->overruns > 0 && !entry->hang_confirmed) {
      summary.notes.push_back(make_note(NoteKind::slow_trial, describe(entry->spec.point)));
    }
    Cell cell = cell_of(history, *entry, matching);
    if (entry->spec.workload != WorkloadEdit{}) {
      // Cells describe the user's own workload.
      summary.trials += cell.trials;
      continue;
    }
    if (cell.trials == 0) continue;
    if (const auto lock = locks.find(environment_axes(cell.point)); lock != locks.end()) {
      cell.lock = sha256(encode(lock->second)).substr(0, 12);
      summary.locks[cell.lock] = lock->second;
    }
    summary.trials += cell.trials;
    summary.cells.push_back(std::move(cell));
  }
  for (const Note& note : conclusion.announcements) {
    if (note.kind == NoteKind::edge_found && summary.answer)
      summary.answer->edge_known = recorder.when_announced(note);
  }
  summary.signatures = signatures_of(plan, recorder, entries, matching);
  summary.notes.insert(summary.notes.end(), conclusion.notes.begin(), conclusion.notes.end());
  if (const auto note = lone_node_note(history, matching)) summary.notes.push_back(*note);
  return recorder.store().redactor().redacted(std::move(summary));
}

}  // namespace crashbisect::engine

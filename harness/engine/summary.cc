#include "engine/summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/hash.h"
#include "crash/judge.h"
#include "model/codec.h"
#include "search/model/rates.h"

namespace crashbisect {
namespace {

// A workload whose every error reads differently must not make the report endless.
constexpr size_t most_signatures = 100;

Verdicts final_verdicts(const Ledger& ledger, const Conclusion& conclusion) {
  Verdicts verdicts = judge_faces(ledger, conclusion.aims.front());
  for (const Aim& aim : conclusion.aims) {
    const Verdicts more = judge_faces(ledger, aim);
    for (size_t i = 0; i < more.matches.size(); ++i)
      verdicts.matches[i] = std::min(verdicts.matches[i], more.matches[i]);
  }
  for (size_t i = 0; i < verdicts.matches.size(); ++i) {
    const bool stray = conclusion.strays.contains(ledger.faces()[i].event.signature);
    if (stray && verdicts.matches[i] == Match::provisional) verdicts.matches[i] = Match::other;
  }
  return verdicts;
}

std::vector<Axis> all_axes(const Plan& plan, const Conclusion& conclusion) {
  std::vector<Axis> axes = plan.axes;
  for (const Axis& added : conclusion.added_axes) {
    const auto known = std::ranges::find(axes, added.name, &Axis::name);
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
std::vector<const Row*> rows_in_axis_order(const Ledger& ledger, const std::vector<Axis>& axes,
                                           const Conditions& first) {
  std::vector<std::pair<std::vector<size_t>, const Row*>> keyed;
  for (const Row& row : ledger.rows()) keyed.push_back({{}, &row});
  for (const Axis& axis : axes) {
    std::unordered_map<std::string, size_t> places;
    for (size_t i = 0; i < axis.values.size(); ++i) places.emplace(axis.values[i], i);
    for (auto& [key, row] : keyed) {
      const auto value = row->probe.point.find(axis.name);
      const auto place = value == row->probe.point.end() ? places.end() : places.find(value->second);
      key.push_back(place == places.end() ? axis.values.size() : place->second);
    }
  }
  for (auto& [key, row] : keyed) key.push_back(row->probe.conditions != first);
  std::ranges::stable_sort(keyed, {}, &decltype(keyed)::value_type::first);
  std::vector<const Row*> rows;
  for (const auto& [key, row] : keyed) rows.push_back(row);
  return rows;
}

Cell cell_of(const Ledger& ledger, const Row& row, const Verdicts& verdicts) {
  const RowCount count = count_row(ledger, row, verdicts);
  // Where a point has hit, every finished trial counts in its rate; elsewhere only the clean ones say
  // anything.
  Cell cell{.point = row.probe.point,
            .conditions = row.probe.conditions,
            .trials = count.trials,
            .hits = count.hits(),
            .rate = rate_interval(count.hits(), count.hits() > 0 ? count.trials : count.clean),
            .mean_seconds = row.marks.empty() ? 0 : row.seconds / static_cast<double>(row.marks.size())};
  int commonest = 0;
  for (const auto& [index, seen] : row.faces) {
    const Face& face = ledger.faces()[index];
    const std::optional<Outcome> outcome = outcome_at(row, face, verdicts);
    if (!outcome || seen.trials == 0) continue;
    cell.outcomes[*outcome] += seen.trials;
    if (*outcome == Outcome::pass || verdicts.matches[index] != Match::other || seen.trials <= commonest)
      continue;
    commonest = seen.trials;
    cell.reason = face.event.kind == Outcome::pass
                      ? "its framework found no accelerator, unlike the one that hits"
                  : face.event.signature.empty() ? face.event.message
                                                 : headline(face.event);
  }
  return cell;
}

// The face under which a trial is listed. An untraced hit joins the traced one that it confirms, which has
// the stacks.
const Face& listed_face(const Ledger& ledger, const Row& row, int index, const Verdicts& verdicts) {
  const Face& face = ledger.faces()[index];
  if (row.probe.conditions.traced || verdicts.matches[index] != Match::target) return face;
  for (size_t i = 0; i < ledger.faces().size(); ++i) {
    const Event& other = ledger.faces()[i].event;
    const bool alike = other.kind == face.event.kind && other.signal == face.event.signal &&
                       other.message == face.event.message;
    if (alike && verdicts.matches[i] == Match::target) return ledger.faces()[i];
  }
  return face;
}

std::vector<SignatureSummary> signatures_of(Lab& lab, const std::vector<const Row*>& rows,
                                            const Verdicts& verdicts) {
  struct Group {
    SignatureSummary summary;
    std::int64_t example = 0;
  };
  std::map<std::pair<std::string, Match>, Group> groups;
  for (const Row* row : rows) {
    for (const auto& [index, seen] : row->faces) {
      const Face& face = lab.ledger().faces()[index];
      if (face.event.signature.empty() || seen.trials == 0 || !outcome_at(*row, face, verdicts)) continue;
      const Face& listed =
          lab.plan().settings.trace ? listed_face(lab.ledger(), *row, index, verdicts) : face;
      Group& group = groups[{listed.event.signature, verdicts.matches[index]}];
      SignatureSummary& summary = group.summary;
      if (summary.count == 0) group.example = listed.example;
      summary.match = verdicts.matches[index];
      summary.count += seen.trials;
      if (summary.sightings.empty() || summary.sightings.back().point != row->probe.point) {
        summary.sightings.push_back({row->probe.point, 0});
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
    Observation observation = lab.store().observation(example);
    summary.event = judge(observation);
    summary.event.owner = lab.store().value(owner_key(summary.event)).value_or("");
    summary.output = std::move(observation.output);
    summary.errors = std::move(observation.errors);
    summary.libraries = std::move(observation.libraries);
    signatures.push_back(std::move(summary));
  }
  return signatures;
}

// Flags hits that all came from one node, where chance would seldom do that.
std::optional<std::string> lone_node_note(const Ledger& ledger, const Verdicts& verdicts) {
  constexpr double chance_limit = 0.05;
  std::map<std::string, int> hits;
  std::map<std::string, int> trials;
  int total = 0;
  for (const Row& row : ledger.rows()) {
    if (count_row(ledger, row, verdicts).hits() == 0) continue;
    for (const auto& [index, seen] : row.faces) {
      for (const auto& [node, count] : seen.nodes) {
        trials[node] += count;
        total += count;
        if (verdicts.matches[index] != Match::other) hits[node] += count;
      }
    }
  }
  if (hits.size() != 1) return std::nullopt;
  const auto& [node, count] = *hits.begin();
  if (std::pow(1.0 * trials[node] / total, count) >= chance_limit) return std::nullopt;
  return fmt::format(
      "All {} hits were on the node {}, and none in {} trials of the same points on other nodes: "
      "this is possibly a hardware fault.",
      count, node, total - trials[node]);
}

}  // namespace

Summary summarize(Lab& lab, const Conclusion& conclusion) {
  const Ledger& ledger = lab.ledger();
  const Verdicts verdicts = final_verdicts(ledger, conclusion);
  Summary summary{.budget_spent = !conclusion.complete,
                  .seconds = lab.seconds(),
                  .axes = all_axes(lab.plan(), conclusion),
                  .answer = conclusion.answer,
                  .stand_ins = lab.store().remarks("stand-in"),
                  .notes = lab.store().remarks("note")};
  const std::vector<const Row*> rows = rows_in_axis_order(ledger, summary.axes, conclusion.conditions);
  const std::map<Point, Lock> locks = lab.store().locks();
  for (const Row* row : rows) {
    if (row->overran && !row->hang_confirmed) {
      summary.notes.push_back(
          fmt::format("At {}, a trial that took unusually long was stopped and not counted; none hung there "
                      "when given more time.",
                      describe(row->probe.point)));
    }
    Cell cell = cell_of(ledger, *row, verdicts);
    if (cell.trials == 0) continue;
    if (const auto lock = locks.find(environment_axes(cell.point)); lock != locks.end()) {
      cell.lock = sha256(encode(lock->second)).substr(0, 12);
      summary.locks[cell.lock] = lock->second;
    }
    summary.trials += cell.trials;
    summary.cells.push_back(std::move(cell));
  }
  summary.signatures = signatures_of(lab, rows, verdicts);
  summary.notes.insert(summary.notes.end(), conclusion.notes.begin(), conclusion.notes.end());
  if (const auto note = lone_node_note(ledger, verdicts)) summary.notes.push_back(*note);
  return summary;
}

}  // namespace crashbisect

#include "engine/history/target_rule.h"

#include <algorithm>

#include "crash/target.h"

namespace crashbisect::engine {
namespace {

bool within_rule(const PointHistory& entry, const TargetRule& rule) {
  return !rule.conditions || entry.spec.conditions == *rule.conditions;
}

// Visits each outcome_class that counts at `entry`, with its number of trials.
template <typename Visit>
void each_counted_class(const TrialHistory& history, const PointHistory& entry, const Visit& visit) {
  for (const auto& [index, count] : entry.classes) {
    const OutcomeClass& outcome_class = history.classes()[index];
    if (count.trials > 0 && (!outcome_class.tentative || entry.hang_confirmed))
      visit(index, outcome_class, count);
  }
}

// The bad end; in a window whose bad end hasn't crashed, the point that crashed most.
const Point& learning_point(const TrialHistory& history, const TargetRule& rule) {
  const Point* best = &rule.bad;
  if (!rule.window) return *best;
  int most = 0;
  for (const PointHistory& entry : history.entries()) {
    if (!within_rule(entry, rule)) continue;
    int crashes = 0;
    each_counted_class(history, entry, [&](int, const OutcomeClass& outcome_class, const ClassCount& count) {
      if (is_fatal(outcome_class.event)) crashes += count.trials;
    });
    if (crashes > 0 && entry.spec.point == rule.bad) return rule.bad;
    if (crashes > most) std::tie(most, best) = std::pair(crashes, &entry.spec.point);
  }
  return *best;
}

std::map<std::string, Match> learn_signatures(const TrialHistory& history, const TargetRule& rule) {
  const Point& bad = learning_point(history, rule);
  std::map<std::string, crash::SignatureCount> counts;
  crash::EndTrials ends;
  for (const PointHistory& entry : history.entries()) {
    if (!within_rule(entry, rule)) continue;
    const bool at_bad = entry.spec.point == bad;
    const bool at_good = !at_bad && entry.spec.point == rule.good;
    each_counted_class(history, entry, [&](int, const OutcomeClass& outcome_class, const ClassCount& count) {
      if (at_bad || at_good) (at_bad ? ends.bad : ends.good) += count.trials;
      if (!is_fatal(outcome_class.event)) return;
      crash::SignatureCount& seen = counts[outcome_class.event.signature];
      seen.event = &outcome_class.event;
      (at_bad ? seen.at_bad_end : at_good ? seen.at_good_end : seen.elsewhere) += count.trials;
    });
  }
  std::vector<crash::SignatureCount> seen;
  for (const auto& [signature, count] : counts) seen.push_back(count);
  return crash::learn_target(seen, ends);
}

// Tracing changes what a signature is made of, so across conditions only the signal, message and family
// can be compared.
Match match_by_likeness(const Event& event, const std::vector<const Event*>& targets) {
  Match best = Match::other;
  for (const Event* target : targets) {
    if (event.kind != target->kind) continue;
    if (event.signal == target->signal && event.message == target->message) return Match::target;
    if (!event.family.empty() && event.family == target->family) best = Match::provisional;
  }
  return best;
}

std::vector<Match> learnt_matches(const TrialHistory& history, const TargetRule& rule) {
  const std::map<std::string, Match> learnt = learn_signatures(history, rule);
  std::vector<const Event*> targets;
  for (const OutcomeClass& outcome_class : history.classes()) {
    const auto match = learnt.find(outcome_class.event.signature);
    if (match != learnt.end() && match->second == Match::target) targets.push_back(&outcome_class.event);
  }
  std::vector<Match> matches;
  for (const OutcomeClass& outcome_class : history.classes()) {
    const auto match = learnt.find(outcome_class.event.signature);
    matches.push_back(match != learnt.end() ? match->second
                                            : match_by_likeness(outcome_class.event, targets));
  }
  return matches;
}

}  // namespace

bool is_fatal(const Event& event) { return event.kind == Outcome::crash || event.kind == Outcome::hang; }

Matching match_classes(const TrialHistory& history, const TargetRule& rule) {
  Matching matching;
  if (!rule.known.empty()) {
    std::vector<const Event*> targets;
    for (const Event& event : rule.known) targets.push_back(&event);
    for (const OutcomeClass& outcome_class : history.classes())
      matching.matches.push_back(match_by_likeness(outcome_class.event, targets));
  } else if (rule.kind == TargetRule::Kind::learnt) {
    matching.matches = learnt_matches(history, rule);
  } else {
    for (const OutcomeClass& outcome_class : history.classes()) {
      const bool hit =
          rule.kind == TargetRule::Kind::expected ? outcome_class.expected : is_fatal(outcome_class.event);
      matching.matches.push_back(hit ? Match::target : Match::other);
    }
  }
  bool with_accelerator = false;
  bool without = false;
  for (size_t i = 0; i < matching.matches.size(); ++i) {
    if (matching.matches[i] == Match::target)
      (history.classes()[i].fell_back ? without : with_accelerator) = true;
  }
  matching.needs_accelerator = with_accelerator && !without;
  return matching;
}

std::optional<Outcome> outcome_at(const PointHistory& entry, const OutcomeClass& outcome_class,
                                  const Matching& matching) {
  if (outcome_class.tentative && !entry.hang_confirmed) return std::nullopt;
  if (outcome_class.event.kind == Outcome::pass && outcome_class.fell_back && matching.needs_accelerator)
    return Outcome::unsupported;
  return outcome_class.event.kind;
}

PointCount count_trials(const TrialHistory& history, const PointHistory& entry, const Matching& matching) {
  PointCount total;
  int impossible = 0;
  const std::string* ending = nullptr;
  each_counted_class(
      history, entry, [&](int index, const OutcomeClass& outcome_class, const ClassCount& count) {
        const Outcome outcome = *outcome_at(entry, outcome_class, matching);
        total.trials += count.trials;
        if (matching.matches[index] == Match::target) total.target += count.trials;
        if (matching.matches[index] == Match::provisional) total.provisional += count.trials;
        if (matching.matches[index] != Match::other) {
          total.varied = total.varied || (ending != nullptr && *ending != outcome_class.event.signature);
          ending = &outcome_class.event.signature;
        } else if (is_fatal(outcome_class.event)) {
          total.other_crashes += count.trials;
        }
        if (outcome == Outcome::unbuildable || outcome == Outcome::unsupported) impossible += count.trials;
        if (outcome == Outcome::pass) {
          total.clean += count.trials;
          total.crowded += count.crowded;
        }
      });
  total.untestable = impossible > 0 && total.clean + total.hits() == 0;
  return total;
}

PointCount count_trials_at(const TrialHistory& history, const TrialSpec& spec, const Matching& matching) {
  const PointHistory* entry = history.find(spec);
  return entry != nullptr ? count_trials(history, *entry, matching) : PointCount{};
}

}  // namespace crashbisect::engine

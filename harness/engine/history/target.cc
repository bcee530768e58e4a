#include "engine/history/target.h"

#include <algorithm>

#include "crash/target.h"

namespace crashbisect::engine {
namespace {

bool within_rule(const PointHistory& entry, const Target& rule) {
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
const Point& learning_point(const TrialHistory& history, const Target& rule) {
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

// Where a child crashes in every trial and the job carries on, as with a probe of the CPU, that is not the
// bug: either the bad end has a crash that the job doesn't outlive, or the oldest point has this one too.
bool survived_crashes_are_harmless(const TrialHistory& history, const Target& rule, const Point& bad) {
  bool fatal_at_bad_end = false;
  bool at_oldest = false;
  bool ever_missing = false;
  for (const PointHistory& entry : history.entries()) {
    each_counted_class(history, entry, [&](int, const OutcomeClass& one, const ClassCount&) {
      ever_missing |= one.event.kind == Outcome::pass;
      fatal_at_bad_end |= entry.spec.point == bad && is_fatal(one.event) && !one.job_succeeded;
      at_oldest |= entry.spec.point == rule.oldest && is_fatal(one.event) && one.job_succeeded;
    });
  }
  return fatal_at_bad_end || (at_oldest && !ever_missing);
}

// The exception of a bad end that always raises one, such as a Rust panic. Nothing if anything has crashed,
// if it can't even import, or if the oldest point raises it too and nothing has passed.
std::optional<std::string> error_as_target(const TrialHistory& history, const Target& rule) {
  constexpr int trials_that_show_it = 3;
  std::map<std::string, int> at_bad_end;
  std::set<std::string> at_oldest;
  bool passed = false;
  bool ruled_out = false;
  for (const PointHistory& entry : history.entries()) {
    each_counted_class(history, entry, [&](int, const OutcomeClass& one, const ClassCount& count) {
      passed |= one.job_succeeded;
      if (entry.spec.point == rule.oldest) at_oldest.insert(one.event.signature);
      if (entry.spec.point == rule.bad) at_bad_end[one.event.signature] += count.trials;
      ruled_out |= entry.spec.point == rule.bad
                       ? one.event.kind != Outcome::error || crash::is_import_failure(one.event)
                       : is_fatal(one.event) && !one.job_succeeded;
    });
  }
  const auto commonest =
      std::ranges::max_element(at_bad_end, {}, [](const auto& error) { return error.second; });
  if (ruled_out || commonest == at_bad_end.end() || commonest->second < trials_that_show_it)
    return std::nullopt;
  return passed || !at_oldest.contains(commonest->first) ? std::optional(commonest->first) : std::nullopt;
}

std::map<std::string, Match> learn_signatures(const TrialHistory& history, const Target& rule) {
  if (const auto error = error_as_target(history, rule)) return {{*error, Match::target}};
  const Point& bad = learning_point(history, rule);
  std::map<std::string, crash::SignatureCount> counts;
  std::set<std::string> ends_the_job;
  crash::EndTrials ends;
  for (const PointHistory& entry : history.entries()) {
    if (!within_rule(entry, rule)) continue;
    const bool at_bad = entry.spec.point == bad;
    const bool at_good = !at_bad && entry.spec.point == rule.good;
    each_counted_class(history, entry, [&](int, const OutcomeClass& one, const ClassCount& count) {
      if (at_bad || at_good) (at_bad ? ends.bad : ends.good) += count.trials;
      if (!is_fatal(one.event)) return;
      if (!one.job_succeeded) ends_the_job.insert(one.event.signature);
      crash::SignatureCount& seen = counts[one.event.signature];
      seen.event = &one.event;
      (at_bad ? seen.at_bad_end : at_good ? seen.at_good_end : seen.elsewhere) += count.trials;
    });
  }
  const bool harmless =
      ends_the_job.size() < counts.size() && survived_crashes_are_harmless(history, rule, bad);
  std::map<std::string, Match> matches;
  std::vector<crash::SignatureCount> seen;
  for (const auto& [signature, count] : counts) {
    if (harmless && !ends_the_job.contains(signature)) {
      matches[signature] = Match::other;
    } else {
      seen.push_back(count);
    }
  }
  matches.merge(crash::learn_target(seen, ends));
  return matches;
}

// Tracing changes what a signature is made of, so across conditions only the signal, message and family
// can be compared.
Match match_by_likeness(const Event& event, const std::vector<const Event*>& targets) {
  Match best = Match::other;
  for (const Event* target : targets) {
    if (event.kind != target->kind) continue;
    if (event.signature == target->signature ||
        (event.signal == target->signal && event.exception == target->exception &&
         event.message == target->message))
      return Match::target;
    if (!event.family.empty() && event.family == target->family) best = Match::provisional;
  }
  return best;
}

bool skips_target(const OutcomeClass& outcome_class, const Matching& matching) {
  return std::ranges::any_of(outcome_class.skipped_tests, [&](const std::string& skipped) {
    const std::string file = skipped.substr(0, skipped.find("::"));
    const std::string function = skipped.substr(skipped.rfind(':') + 1);
    return file.empty() || std::ranges::any_of(matching.tests, [&](const PythonFrame& test) {
             return ("/" + test.file).ends_with("/" + file) &&
                    (function.empty() || test.function == function);
           });
  });
}

std::vector<Match> learnt_matches(const TrialHistory& history, const Target& rule) {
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
    const auto ends_alike = [&](const Event* target) {
      return crash::end_alike(outcome_class.event, *target);
    };
    if (matches.back() == Match::provisional && std::ranges::any_of(targets, ends_alike))
      matches.back() = Match::target;
  }
  return matches;
}

}  // namespace

bool is_fatal(const Event& event) { return event.kind == Outcome::crash || event.kind == Outcome::hang; }

Matching match_classes(const TrialHistory& history, const Target& rule) {
  Matching matching;
  if (!rule.known.empty()) {
    std::vector<const Event*> targets;
    for (const Event& event : rule.known) targets.push_back(&event);
    for (const OutcomeClass& outcome_class : history.classes())
      matching.matches.push_back(match_by_likeness(outcome_class.event, targets));
  } else if (rule.kind == Target::Kind::learnt) {
    matching.matches = learnt_matches(history, rule);
  } else {
    for (const OutcomeClass& outcome_class : history.classes()) {
      const bool hit =
          rule.kind == Target::Kind::expected ? outcome_class.expected : is_fatal(outcome_class.event);
      matching.matches.push_back(hit ? Match::target : Match::other);
    }
  }
  bool with_accelerator = false;
  bool without = false;
  for (size_t i = 0; i < matching.matches.size(); ++i) {
    const OutcomeClass& one = history.classes()[i];
    if (rule.forms.contains(one.event.signature)) matching.matches[i] = Match::target;
    if (rule.apart.contains(one.event.signature)) matching.matches[i] = Match::other;
    if (matching.matches[i] != Match::target) continue;
    (one.fell_back ? without : with_accelerator) = true;
    matching.tests.insert(matching.tests.end(), one.tests.begin(), one.tests.end());
    matching.hangs |= one.event.kind == Outcome::hang;
  }
  matching.needs_accelerator = with_accelerator && !without;
  return matching;
}

std::optional<Outcome> outcome_at(const PointHistory& entry, const OutcomeClass& outcome_class,
                                  const Matching& matching) {
  if (outcome_class.tentative && !entry.hang_confirmed) return std::nullopt;
  // A job that succeeds has passed, even if one of its children had another crash than the target.
  const bool passed = outcome_class.event.kind == Outcome::pass ||
                      (outcome_class.job_succeeded && matching.matches[outcome_class.index] == Match::other);
  if (!passed) return outcome_class.event.kind;
  const bool lost_accelerator = outcome_class.fell_back && matching.needs_accelerator;
  return lost_accelerator || skips_target(outcome_class, matching) ? Outcome::unsupported : Outcome::pass;
}

PointCount count_trials(const TrialHistory& history, const PointHistory& entry, const Matching& matching) {
  PointCount total;
  int impossible = 0;

  each_counted_class(history, entry,
                     [&](int index, const OutcomeClass& outcome_class, const ClassCount& count) {
                       const Outcome outcome = *outcome_at(entry, outcome_class, matching);
                       total.trials += count.trials;
                       if (matching.matches[index] == Match::target) total.target += count.trials;
                       if (matching.matches[index] == Match::provisional) total.provisional += count.trials;
                       if (matching.matches[index] == Match::other && outcome != Outcome::pass &&
                           is_fatal(outcome_class.event))
                         total.other_crashes += count.trials;
                       if (outcome == Outcome::unbuildable || outcome == Outcome::unsupported)
                         impossible += count.trials;
                       if (outcome == Outcome::pass) {
                         total.clean += count.trials;
                         total.overlapped_a_build += count.overlapped_a_build;
                       }
                     });
  total.untestable = impossible > 0 && total.clean + total.hits() == 0;
  return total;
}

PointCount count_trials_at(const TrialHistory& history, const TrialSpec& spec, const Matching& matching) {
  const PointHistory* entry = history.find(spec);
  return entry != nullptr ? count_trials(history, *entry, matching) : PointCount{};
}

TrialOrder order_of(const TrialHistory& history, const TrialSpec& spec, const Matching& matching) {
  TrialOrder order;
  const PointHistory* entry = history.find(spec);
  if (entry == nullptr) return order;
  std::map<int, std::optional<Outcome>> outcomes;
  for (const auto& [index, count] : entry->classes)
    outcomes[index] = outcome_at(*entry, history.classes()[index], matching);
  int trials = 0;
  for (const CountedTrial& trial : entry->counted) {
    const std::optional<Outcome> outcome = outcomes[trial.outcome_class];
    if (!outcome && matching.hangs) order.confirming = 0;
    if (!outcome) continue;
    ++trials;
    if (matching.matches[trial.outcome_class] != Match::other) {
      order.trials_until_last_hit = trials;
      order.last_hit = trial.id;
    } else if (outcome == Outcome::pass) {
      order.clean_before_hit += order.last_hit == 0;
      order.confirming += !trial.overlapped_a_build;
      order.last_clean = trial.id;
    }
  }
  return order;
}

}  // namespace crashbisect::engine

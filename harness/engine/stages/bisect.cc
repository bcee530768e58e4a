#include <fmt/core.h>

#include <algorithm>

#include "engine/stages/check.h"
#include "engine/stages/stages.h"
#include "engine/stages/steps.h"

namespace crashbisect::engine {
namespace {

Conditions without_tracing(Conditions conditions) {
  conditions.traced = false;
  return conditions;
}

bool has_hit(const StageInput& input, const Space& space, const Conditions& conditions) {
  const Matching matching =
      match_classes(input.history, target_rule_for(input.plan, space.bad(), space.good(), conditions));
  return std::ranges::any_of(input.history.entries(), [&](const PointHistory& entry) {
    return entry.spec.conditions == conditions && count_trials(input.history, entry, matching).hits() > 0;
  });
}

// Tracing can hide a race, so what doesn't reproduce traced gets the other half of the budget untraced.
void search_releases(const StageInput& input, const Space& space, Conclusion& conclusion) {
  const Conditions planned = input.conditions();
  const Conditions untraced = without_tracing(planned);
  if (!planned.traced) return conclude(conclusion, space, find_edge(input, space, planned));

  const bool needs_untraced = has_hit(input, space, untraced) && !has_hit(input, space, planned);
  const Edge traced = find_edge(input, space, planned, needs_untraced ? 0 : 0.5);
  conclude(conclusion, space, traced);
  if (traced.batch || traced.assessment.finding.status != Status::not_reproduced ||
      has_hit(input, space, planned))
    return;

  const Edge bare = find_edge(input, space, untraced);
  if (has_hit(input, space, untraced)) {
    conclusion.rules.clear();
    conclude(conclusion, space, bare);
    conclusion.note(NoteKind::hits_only_untraced);
  } else {
    conclusion.want(bare.batch);
    if (!bare.tried.empty()) conclusion.note(NoteKind::no_hit_untraced_either);
  }
}

void check_untraced(const StageInput& input, Conclusion& conclusion) {
  const Answer& answer = *conclusion.answer;
  if (!conclusion.conditions.traced || !has_edge(answer) || !bad_side(answer)) return;
  // An untraced crash has no native frames to meet `expect` with.
  TargetRule rule = conclusion.rules.back();
  if (!input.plan.recipe.expect.frames.empty()) rule.kind = TargetRule::Kind::learnt;
  const Point& point = *bad_side(answer);
  const int enough =
      trials_to_tell_from(input, {point, conclusion.conditions}, rule, input.plan.settings.confidence);
  const Check check = check_point(input, Activity::checking_untraced,
                                  {point, without_tracing(conclusion.conditions)}, rule, enough);
  conclusion.want(check.batch);
  const std::string_view side = answer.first_bad ? "first" : "last";
  if (check.hit()) {
    conclusion.rules.push_back(rule);
    conclusion.note(NoteKind::also_hits_untraced, side, check.count.hits(), check.count.trials);
  } else if (!check.batch) {
    conclusion.note(NoteKind::hits_only_traced, side, check.count.trials);
  } else {
    conclusion.note(NoteKind::not_checked_untraced, side);
  }
}

// `expect` decides what a hit is, and a loose one lets another bug in.
void warn_of_loose_expectation(const StageInput& input, Conclusion& conclusion) {
  const TargetRule& rule = conclusion.rules.back();
  const std::optional<Point>& edge = bad_side(*conclusion.answer);
  if (rule.kind != TargetRule::Kind::expected || !edge) return;
  const auto signatures_at = [&](const Point& point) {
    std::set<std::string> signatures;
    const PointHistory* entry = input.history.find({point, conclusion.conditions});
    if (entry == nullptr) return signatures;
    for (const auto& [index, count] : entry->classes) {
      const OutcomeClass& outcome_class = input.history.classes()[index];
      if (outcome_class.expected) signatures.insert(outcome_class.event.signature);
    }
    return signatures;
  };
  const std::set<std::string> known = signatures_at(rule.bad);
  const auto is_known = [&](const std::string& signature) { return known.contains(signature); };
  if (known.empty() || std::ranges::any_of(signatures_at(*edge), is_known)) return;
  conclusion.note(NoteKind::loose_expectation);
}

// Without this, the table's clean trials would seem to exclude more than the answer says.
void explain_crowded_trials(const StageInput& input, Conclusion& conclusion) {
  const Matching matching = match_classes(input.history, conclusion.rules.front());
  for (const std::optional<Point>& point : {conclusion.answer->last_good, conclusion.answer->first_fixed}) {
    const PointCount count =
        point ? count_trials_at(input.history, {*point, conclusion.conditions}, matching) : PointCount{};
    if (count.crowded <= count.clean / 2) continue;
    conclusion.note(NoteKind::trials_overlapped_build);
    return;
  }
}

}  // namespace

Conclusion bisect(const StageInput& input) {
  const Plan& plan = input.plan;
  const Space space(plan.axes, plan.good, plan.bad, plan.settings);
  Conclusion conclusion;
  if (!plan.settings.amplify || !search_amplified(input, space, conclusion))
    search_releases(input, space, conclusion);
  for (const auto step : {warn_of_loose_expectation, check_dependencies, find_pins, trace_to_commits,
                          check_untraced, explain_crowded_trials}) {
    if (!conclusion.complete() && !input.capacity.stopped) return conclusion;
    step(input, conclusion);
  }
  conclusion.answer->moved = moved_across(input, *conclusion.answer);
  return conclusion;
}

}  // namespace crashbisect::engine

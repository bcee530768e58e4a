#include "engine/stages/bisect.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/stages/amplify.h"
#include "engine/stages/check.h"
#include "engine/stages/commits.h"
#include "engine/stages/dependency_check.h"
#include "engine/stages/pins.h"

namespace crashbisect::engine {
namespace {

Conditions without_tracing(Conditions conditions) {
  conditions.traced = false;
  return conditions;
}

bool has_hit(const Scheduler& scheduler, const Space& space, const Conditions& conditions) {
  const Matching matching = match_classes(
      scheduler.history(), target_rule_for(scheduler.plan(), space.bad(), space.good(), conditions));
  return std::ranges::any_of(scheduler.history().rows(), [&](const PointHistory& row) {
    return row.spec.conditions == conditions && count_trials(scheduler.history(), row, matching).hits() > 0;
  });
}

// Tracing can hide a race, so what doesn't reproduce traced gets the other half of the budget untraced.
void search_releases(Scheduler& scheduler, const Space& space, Conclusion& conclusion) {
  const Conditions planned = scheduler.conditions();
  const Conditions untraced = without_tracing(planned);
  if (!planned.traced) return conclude(conclusion, space, find_edge(scheduler, space, planned));

  const bool needs_untraced = has_hit(scheduler, space, untraced) && !has_hit(scheduler, space, planned);
  const Edge traced = find_edge(scheduler, space, planned, needs_untraced ? 0 : 0.5);
  conclude(conclusion, space, traced);
  if (traced.assessment.finding.status != Status::not_reproduced || has_hit(scheduler, space, planned))
    return;

  const Edge bare = find_edge(scheduler, space, untraced);
  if (has_hit(scheduler, space, untraced)) {
    conclusion.rules.clear();
    conclude(conclusion, space, bare);
    conclusion.notes.emplace_back(
        "It hits only without tracing, so the search ran untraced and has no native stacks.");
  } else if (!bare.tried.empty()) {
    conclusion.complete = conclusion.complete && bare.assessment.settled;
    conclusion.notes.emplace_back("It did not hit without tracing either.");
  }
}

void check_untraced(Scheduler& scheduler, Conclusion& conclusion) {
  const Answer& answer = *conclusion.answer;
  if (!conclusion.conditions.traced || !has_edge(answer) || !bad_side(answer)) return;
  // An untraced crash has no native frames to meet `expect` with.
  TargetRule rule = conclusion.rules.back();
  if (!scheduler.plan().recipe.expect.frames.empty()) rule.kind = TargetRule::Kind::learnt;
  const Point& point = *bad_side(answer);
  const int enough = trials_to_tell_from(scheduler, {point, conclusion.conditions}, rule,
                                         scheduler.plan().settings.confidence);
  const Check check = check_point(scheduler, "checking untraced",
                                  {point, without_tracing(conclusion.conditions)}, rule, enough);
  conclusion.complete = conclusion.complete && check.complete;
  const std::string_view side = answer.first_bad ? "first" : "last";
  if (check.hit()) {
    conclusion.rules.push_back(rule);
    conclusion.notes.push_back(fmt::format("The {} bad point also hits untraced ({} of {}).", side,
                                           check.count.hits(), check.count.trials));
  } else if (check.complete) {
    conclusion.notes.push_back(
        fmt::format("The {} bad point did not hit in {} untraced trials: tracing may bring this crash out.",
                    side, check.count.trials));
  } else {
    conclusion.notes.push_back(fmt::format("The {} bad point has not been checked untraced.", side));
  }
}

// `expect` decides what a hit is, and a loose one lets another bug in.
void warn_of_loose_expectation(const Scheduler& scheduler, Conclusion& conclusion) {
  const TargetRule& rule = conclusion.rules.back();
  const std::optional<Point>& edge = bad_side(*conclusion.answer);
  if (rule.kind != TargetRule::Kind::expected || !edge) return;
  const auto signatures_at = [&](const Point& point) {
    std::set<std::string> signatures;
    const PointHistory* row = scheduler.history().find({point, conclusion.conditions});
    if (row == nullptr) return signatures;
    for (const auto& [index, count] : row->classes) {
      const OutcomeClass& outcome_class = scheduler.history().classes()[index];
      if (outcome_class.expected) signatures.insert(outcome_class.event.signature);
    }
    return signatures;
  };
  const std::set<std::string> known = signatures_at(rule.bad);
  const auto is_known = [&](const std::string& signature) { return known.contains(signature); };
  if (known.empty() || std::ranges::any_of(signatures_at(*edge), is_known)) return;
  conclusion.notes.emplace_back(
      "The hits at the edge meet `expect`, but none ends as those at the bad end do. If they are another "
      "bug, narrow `expect` or leave it out.");
}

// Without this, the table's clean trials would seem to exclude more than the answer says.
void explain_crowded_trials(const Scheduler& scheduler, Conclusion& conclusion) {
  const Matching matching = match_classes(scheduler.history(), conclusion.rules.front());
  for (const std::optional<Point>& point : {conclusion.answer->last_good, conclusion.answer->first_fixed}) {
    const PointCount count =
        point ? count_trials_at(scheduler.history(), {*point, conclusion.conditions}, matching)
              : PointCount{};
    if (count.crowded <= count.clean / 2) continue;
    conclusion.notes.emplace_back(
        "Clean trials that overlapped a build don't count towards the rate that is excluded.");
    return;
  }
}

}  // namespace

Conclusion bisect(Scheduler& scheduler) {
  const Plan& plan = scheduler.plan();
  const Space space(plan.axes, plan.good, plan.bad, plan.settings);
  Conclusion conclusion;
  if (!plan.settings.amplify || !search_amplified(scheduler, space, conclusion))
    search_releases(scheduler, space, conclusion);
  warn_of_loose_expectation(scheduler, conclusion);
  check_dependencies(scheduler, conclusion);
  find_pins(scheduler, conclusion);
  trace_to_commits(scheduler, conclusion);
  check_untraced(scheduler, conclusion);
  explain_crowded_trials(scheduler, conclusion);
  conclusion.answer->moved = moved_across(scheduler, *conclusion.answer);
  return conclusion;
}

}  // namespace crashbisect::engine

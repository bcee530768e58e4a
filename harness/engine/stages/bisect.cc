#include "engine/stages/bisect.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/stages/amplify.h"
#include "engine/stages/check.h"
#include "engine/stages/commits.h"
#include "engine/stages/dependency_check.h"
#include "engine/stages/pins.h"

namespace crashbisect {
namespace {

Conditions without_tracing(Conditions conditions) {
  conditions.traced = false;
  return conditions;
}

bool has_hit(const Lab& lab, const Space& space, const Conditions& conditions) {
  const Verdicts verdicts =
      judge_faces(lab.ledger(), aim_at(lab.plan(), space.bad(), space.good(), conditions));
  return std::ranges::any_of(lab.ledger().rows(), [&](const Row& row) {
    return row.probe.conditions == conditions && count_row(lab.ledger(), row, verdicts).hits() > 0;
  });
}

// Tracing can hide a race, so what doesn't reproduce traced gets the other half of the budget untraced.
void search_releases(Lab& lab, const Space& space, Conclusion& conclusion) {
  const Conditions planned = lab.conditions();
  const Conditions untraced = without_tracing(planned);
  if (!planned.traced) return conclude(conclusion, space, find_edge(lab, space, planned));

  const bool needs_untraced = has_hit(lab, space, untraced) && !has_hit(lab, space, planned);
  const Edge traced = find_edge(lab, space, planned, needs_untraced ? 0 : 0.5);
  conclude(conclusion, space, traced);
  if (traced.assessment.finding.status != Status::not_reproduced || has_hit(lab, space, planned)) return;

  const Edge bare = find_edge(lab, space, untraced);
  if (has_hit(lab, space, untraced)) {
    conclusion.aims.clear();
    conclude(conclusion, space, bare);
    conclusion.notes.emplace_back(
        "It hits only without tracing, so the search ran untraced and has no native stacks.");
  } else if (!bare.tried.empty()) {
    conclusion.complete = conclusion.complete && bare.assessment.settled;
    conclusion.notes.emplace_back("It did not hit without tracing either.");
  }
}

void check_untraced(Lab& lab, Conclusion& conclusion) {
  const Answer& answer = *conclusion.answer;
  if (!conclusion.conditions.traced || !has_edge(answer) || !bad_side(answer)) return;
  // An untraced crash has no native frames to meet `expect` with.
  Aim aim = conclusion.aims.back();
  if (!lab.plan().recipe.expect.frames.empty()) aim.kind = Aim::Kind::learnt;
  const Point& point = *bad_side(answer);
  const int enough =
      trials_to_tell_from(lab, {point, conclusion.conditions}, aim, lab.plan().settings.confidence);
  const Check check =
      check_point(lab, "checking untraced", {point, without_tracing(conclusion.conditions)}, aim, enough);
  conclusion.complete = conclusion.complete && check.complete;
  const std::string_view side = answer.first_bad ? "first" : "last";
  if (check.hit()) {
    conclusion.aims.push_back(aim);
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
void warn_of_loose_expectation(const Lab& lab, Conclusion& conclusion) {
  const Aim& aim = conclusion.aims.back();
  const std::optional<Point>& edge = bad_side(*conclusion.answer);
  if (aim.kind != Aim::Kind::expected || !edge) return;
  const auto signatures_at = [&](const Point& point) {
    std::set<std::string> signatures;
    const Row* row = lab.ledger().find({point, conclusion.conditions});
    if (row == nullptr) return signatures;
    for (const auto& [index, count] : row->faces) {
      const Face& face = lab.ledger().faces()[index];
      if (face.expected) signatures.insert(face.event.signature);
    }
    return signatures;
  };
  const std::set<std::string> known = signatures_at(aim.bad);
  const auto is_known = [&](const std::string& signature) { return known.contains(signature); };
  if (known.empty() || std::ranges::any_of(signatures_at(*edge), is_known)) return;
  conclusion.notes.emplace_back(
      "The hits at the edge meet `expect`, but none ends as those at the bad end do. If they are another "
      "bug, narrow `expect` or leave it out.");
}

// Without this, the table's clean trials would seem to exclude more than the answer says.
void explain_crowded_trials(const Lab& lab, Conclusion& conclusion) {
  const Verdicts verdicts = judge_faces(lab.ledger(), conclusion.aims.front());
  for (const std::optional<Point>& point : {conclusion.answer->last_good, conclusion.answer->first_fixed}) {
    const RowCount count =
        point ? count_probe(lab.ledger(), {*point, conclusion.conditions}, verdicts) : RowCount{};
    if (count.crowded <= count.clean / 2) continue;
    conclusion.notes.emplace_back(
        "Clean trials that overlapped a build don't count towards the rate that is excluded.");
    return;
  }
}

}  // namespace

Conclusion bisect(Lab& lab) {
  const Plan& plan = lab.plan();
  const Space space(plan.axes, plan.good, plan.bad, plan.settings);
  Conclusion conclusion;
  if (!plan.settings.amplify || !search_amplified(lab, space, conclusion))
    search_releases(lab, space, conclusion);
  warn_of_loose_expectation(lab, conclusion);
  blame_companions(lab, conclusion);
  find_pins(lab, conclusion);
  trace_to_commits(lab, conclusion);
  check_untraced(lab, conclusion);
  explain_crowded_trials(lab, conclusion);
  conclusion.answer->moved = moved_across(lab, *conclusion.answer);
  return conclusion;
}

}  // namespace crashbisect

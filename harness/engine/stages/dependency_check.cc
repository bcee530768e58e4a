#include "engine/stages/dependency_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "engine/stages/check.h"
#include "packaging/version.h"
#include "plan/releases.h"

namespace crashbisect::engine {

std::vector<Move> moved_across(Scheduler& scheduler, const Answer& answer) {
  if (!has_edge(answer) || !bad_side(answer) || !clean_side(answer)) return {};
  const std::map<Point, Lock> locks = scheduler.store().locks();
  const Point bad = environment_axes(*bad_side(answer));
  const Point clean = environment_axes(*clean_side(answer));
  if (!locks.contains(bad) || !locks.contains(clean)) return {};
  std::vector<Move> moves = answer.first_bad ? lock_difference(locks.at(clean), locks.at(bad))
                                             : lock_difference(locks.at(bad), locks.at(clean));
  std::erase_if(moves, [&](const Move& move) {
    const std::string name = normalize_name(move.package);
    return bad.contains(AxisId(name)) || bad.contains(AxisId::commits_of(name));
  });
  return moves;
}

void check_dependencies(Scheduler& scheduler, Conclusion& conclusion) {
  const Plan& plan = scheduler.plan();
  const Answer answer = *conclusion.answer;
  // A conda environment's libraries can't be held one by one, and a window has two edges.
  if (answer.status != Status::found || !answer.first_bad || plan.settings.window ||
      !plan.recipe.environment.conda.empty()) {
    if (!moved_across(scheduler, answer).empty())
      conclusion.notes.emplace_back("What else changed across the edge was not ruled out.");
    return;
  }
  Point held = *answer.first_bad;
  Point moved = held;
  std::vector<std::string> names;
  for (const Move& move : moved_across(scheduler, answer)) {
    const bool on_both_sides = move.from != absent_value && move.to != absent_value;
    if (!on_both_sides || move.package == "python" || plan.recipe.follow.contains(move.package)) continue;
    held[AxisId(move.package)] = move.from;
    moved[AxisId(move.package)] = move.to;
    names.push_back(move.package);
  }
  if (names.empty()) return;
  const bool tried = scheduler.history().find({held, conclusion.conditions}) != nullptr;
  if (!tried && (scheduler.closed() || !scheduler.environments().resolvable(held))) {
    conclusion.notes.push_back(
        fmt::format("{} had to move across the edge too, and may be to blame.", join(names, ", ")));
    return;
  }

  const TargetRule rule = conclusion.rules.back();
  const int enough = trials_to_tell_from(scheduler, {*answer.first_bad, conclusion.conditions}, rule,
                                         plan.settings.confidence);
  const Check check =
      check_point(scheduler, "holding back what moved", {held, conclusion.conditions}, rule, enough);
  conclusion.complete = check.complete;
  if (check.hit())
    conclusion.notes.push_back(fmt::format("It also hits with {} held back.", join(names, ", ")));
  if (!check.clean) return;

  std::vector<Axis> axes;
  for (const std::string& name : names) {
    const std::string key = "releases of " + name;
    if (!scheduler.store().value(key) && !scheduler.closed()) {
      const plan::Releases releases(scheduler.installer(), name, plan.recipe.environment, moved);
      scheduler.store().set_value(key, join(releases.between(held[AxisId(name)], moved[AxisId(name)]), " "));
    }
    if (!scheduler.store().value(key)) return;
    axes.push_back({AxisId(name), split(*scheduler.store().value(key), ' ')});
  }
  const Space space(axes, held, moved, plan.settings);
  conclusion.added_axes.insert(conclusion.added_axes.end(), axes.begin(), axes.end());
  Conclusion deeper = conclusion;
  conclude(deeper, space, find_edge(scheduler, space, conclusion.conditions));
  conclusion.complete = deeper.complete;
  const std::string note =
      fmt::format("{} is clean with {} held back: it only lets in the release that crashes.",
                  describe(environment_axes(*answer.first_bad)), join(names, ", "));
  if (has_edge(*deeper.answer)) conclusion = std::move(deeper);
  conclusion.notes.push_back(note);
}

}  // namespace crashbisect::engine

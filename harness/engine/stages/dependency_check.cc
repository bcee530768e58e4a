#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "engine/stages/check.h"
#include "engine/stages/steps.h"
#include "packaging/version.h"

namespace crashbisect::engine {

std::vector<Move> moved_across(const StageInput& input, const Answer& answer) {
  if (!has_edge(answer) || !bad_side(answer) || !clean_side(answer)) return {};
  const std::map<Point, Lock> locks = input.history.locks;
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

void check_dependencies(const StageInput& input, Conclusion& conclusion) {
  const Plan& plan = input.plan;
  const Answer answer = *conclusion.answer;
  // A conda environment's libraries can't be held one by one, and a window has two edges.
  if (answer.status != Status::found || !answer.first_bad || plan.settings.window ||
      !plan.recipe.environment.conda.empty()) {
    if (!moved_across(input, answer).empty()) conclusion.note(NoteKind::dependencies_not_checked);
    return;
  }
  Point held = *answer.first_bad;
  Point moved = held;
  std::vector<std::string> names;
  for (const Move& move : moved_across(input, answer)) {
    const bool on_both_sides = move.from != absent_value && move.to != absent_value;
    if (!on_both_sides || move.package == "python" || plan.recipe.follow.contains(move.package)) continue;
    held[AxisId(move.package)] = move.from;
    moved[AxisId(move.package)] = move.to;
    names.push_back(move.package);
  }
  if (names.empty()) return;
  if (input.history.find({held, conclusion.conditions}) == nullptr) {
    const LookupResult* resolved =
        conclusion.look_up(input.history, {.kind = LookupKind::resolvable, .point = held});
    if (resolved == nullptr || !resolved->failure.empty())
      return conclusion.note(NoteKind::dependencies_had_to_move, join(names, ", "));
  }
  const Target rule = conclusion.rules.back();
  const int enough =
      trials_to_tell_from(input, {*answer.first_bad, conclusion.conditions}, rule, plan.settings.confidence);
  const Check check =
      check_point(input, Activity::holding_back_what_moved, {held, conclusion.conditions}, rule, enough);
  conclusion.want(check.batch);
  if (check.hit()) conclusion.note(NoteKind::hits_with_dependencies_held, join(names, ", "));
  if (!check.clean) return;

  std::vector<Axis> axes;
  for (const std::string& name : names) {
    const AxisId axis(name);
    const LookupResult* releases =
        conclusion.look_up(input.history, {LookupKind::releases, name, {held[axis], moved[axis]}, moved});
    if (releases == nullptr) return;
    axes.push_back({axis, releases->versions});
  }
  const Space space(axes, held, moved, plan.settings);
  conclusion.added_axes.insert(conclusion.added_axes.end(), axes.begin(), axes.end());
  Conclusion deeper = conclusion;
  settle_edge(input, space, find_edge(input, space, conclusion.conditions, conclusion.rules.back()), deeper);
  conclusion.want(deeper.batch);
  const Note note = make_note(NoteKind::dependency_to_blame, describe(environment_axes(*answer.first_bad)),
                              join(names, ", "));
  if (has_edge(*deeper.answer)) conclusion = std::move(deeper);
  conclusion.notes.push_back(note);
}

}  // namespace crashbisect::engine

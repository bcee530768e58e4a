#include <algorithm>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "engine/stages/check.h"
#include "engine/stages/steps.h"
#include "packaging/version.h"

namespace crashbisect::engine {

namespace {

// What differs between the locks of two points without being an axis of theirs.
std::vector<Move> moves_between(const TrialHistory& history, const Point& from, const Point& to) {
  const auto before = history.locks.find(environment_axes(from));
  const auto after = history.locks.find(environment_axes(to));
  if (before == history.locks.end() || after == history.locks.end()) return {};
  std::vector<Move> moves = lock_difference(before->second, after->second);
  std::erase_if(moves, [&](const Move& move) {
    const std::string name = normalize_name(move.package);
    return from.contains(AxisId(name)) || from.contains(AxisId::commits_of(name));
  });
  return moves;
}

enum class EdgeKind { start, fix };

// Makes the edge of `deeper` that edge of the conclusion. A window's other edge stays.
void replace_edge(Conclusion& conclusion, Conclusion deeper, EdgeKind kind) {
  const Answer before = *conclusion.answer;
  Answer& answer = *deeper.answer;
  if (kind == EdgeKind::fix && before.first_bad) {
    std::tie(answer.last_good, answer.first_bad) = std::tie(before.last_good, before.first_bad);
    answer.fix_axes = std::exchange(answer.culprits, before.culprits);
    if (before.last_good) deeper.safe.insert(deeper.safe.begin(), *before.last_good);
  } else if (kind == EdgeKind::start && before.last_bad) {
    std::tie(answer.last_bad, answer.first_fixed) = std::tie(before.last_bad, before.first_fixed);
    std::tie(answer.still_in_latest, answer.latest) = std::tie(before.still_in_latest, before.latest);
    if (before.first_fixed) answer.fix_axes = before.culprits;
    if (before.first_fixed) deeper.safe.push_back(*before.first_fixed);
  }
  if (answer.fix_axes == answer.culprits) answer.fix_axes.clear();
  answer.culprits.insert(answer.culprits.end(), answer.fix_axes.begin(), answer.fix_axes.end());
  answer.confirmed = answer.confirmed && before.confirmed;
  conclusion = std::move(deeper);
}

void check_edge(const StageInput& input, const Border& border, EdgeKind kind, Conclusion& conclusion) {
  const Plan& plan = input.plan;
  Point with_clean_ones = border.bad;
  Point with_own = border.bad;
  std::vector<std::string> names;
  for (const Move& move : moves_between(input.history, border.clean, border.bad)) {
    const bool on_both_sides = move.from != absent_value && move.to != absent_value;
    if (!on_both_sides || move.package == "python" || plan.recipe.follow.contains(move.package)) continue;
    with_clean_ones[AxisId(move.package)] = move.from;
    with_own[AxisId(move.package)] = move.to;
    names.push_back(move.package);
  }
  if (names.empty()) return;
  if (input.history.find({with_clean_ones, conclusion.conditions}) == nullptr) {
    const LookupResult* resolved =
        conclusion.look_up(input.history, {.kind = LookupKind::resolvable, .point = with_clean_ones});
    if (resolved == nullptr || !resolved->failure.empty())
      return conclusion.note(NoteKind::dependencies_had_to_move, join(names, ", "));
  }
  const Target target = conclusion.targets.back();
  const int enough =
      trials_to_tell_from(input, {border.bad, conclusion.conditions}, target, plan.settings.confidence);
  const Check check = check_point(input, Activity::holding_back_what_moved,
                                  {with_clean_ones, conclusion.conditions}, target, enough);
  conclusion.want(check.batch);

  std::vector<Axis> axes;
  for (const std::string& name : names) {
    const AxisId axis(name);
    const LookupResult* releases =
        !check.clean ? nullptr
                     : conclusion.look_up(
                           input.history,
                           {LookupKind::releases, name, {with_clean_ones[axis], with_own[axis]}, with_own});
    axes.push_back({axis, releases != nullptr ? releases->versions : std::vector<std::string>{}});
  }
  conclusion.added_axes.insert(conclusion.added_axes.end(), axes.begin(), axes.end());
  if (check.hit()) return conclusion.note(NoteKind::hits_with_dependencies_held, join(names, ", "));
  if (!check.clean) return conclusion.note(NoteKind::dependencies_had_to_move, join(names, ", "));
  if (conclusion.lookup) return;
  Settings settings = plan.settings;
  settings.window = false;
  const Space space(axes, with_clean_ones, with_own, settings);
  Conclusion deeper = conclusion;
  settle_edge(input, space, find_edge(input, space, conclusion.conditions, target), deeper);
  conclusion.want(deeper.batch);
  if (has_edge(*deeper.answer)) replace_edge(conclusion, std::move(deeper), kind);
  conclusion.note(kind == EdgeKind::fix ? NoteKind::dependency_fixes : NoteKind::dependency_to_blame,
                  describe(environment_axes(kind == EdgeKind::fix ? border.clean : border.bad)),
                  join(names, ", "));
}

}  // namespace

std::vector<Move> moved_across(const StageInput& input, const Answer& answer) {
  if (!has_edge(answer) || !bad_side(answer) || !clean_side(answer)) return {};
  return answer.first_bad ? moves_between(input.history, *answer.last_good, *answer.first_bad)
                          : moves_between(input.history, *answer.last_bad, *answer.first_fixed);
}

void check_dependencies(const StageInput& input, Conclusion& conclusion) {
  const Answer answer = *conclusion.answer;
  // A conda environment's libraries can't be held one by one.
  if (answer.status != Status::found || !input.plan.recipe.environment.conda.empty()) {
    if (!moved_across(input, answer).empty()) conclusion.note(NoteKind::dependencies_not_checked);
    return;
  }
  if (answer.last_good)
    check_edge(input, {*answer.last_good, *answer.first_bad}, EdgeKind::start, conclusion);
  if (answer.first_fixed && (conclusion.complete() || input.capacity.stopped))
    check_edge(input, {*answer.first_fixed, *answer.last_bad}, EdgeKind::fix, conclusion);
}

}  // namespace crashbisect::engine

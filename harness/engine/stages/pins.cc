#include <fmt/core.h>

#include <algorithm>

#include "engine/stages/check.h"
#include "engine/stages/steps.h"
#include "packaging/version.h"

namespace crashbisect::engine {
namespace {

// The requirement that keeps `package` on the side of `safe`; nothing if there is no such release.
std::optional<std::string> pin_for(const Answer& answer, const AxisId& package, const std::string& safe) {
  const std::string& bad = bad_side(answer)->at(package);
  const std::optional<Version> safe_version = Version::parse(safe);
  const std::optional<Version> bad_version = Version::parse(bad);
  if (!safe_version || !bad_version || *safe_version == *bad_version) return std::nullopt;
  // Only == may name a local version.
  if (!safe_version->local().empty()) return fmt::format("{}=={}", package, safe);
  if (*safe_version > *bad_version) return fmt::format("{}>={}", package, safe);
  // In a range, the releases just below the bad one were never seen to be good.
  return answer.status == Status::found ? fmt::format("{}<{}", package, bad)
                                        : fmt::format("{}<={}", package, safe);
}

// An amplifier that was dropped, or tracing, may have shown a hit that the search's own conditions didn't.
bool has_ever_hit(const StageInput& input, const Point& point, const TargetRule& rule) {
  const Matching matching = match_classes(input.history, rule);
  return std::ranges::any_of(input.history.entries(), [&](const PointHistory& entry) {
    return entry.spec.point == point && count_trials(input.history, entry, matching).target > 0;
  });
}

}  // namespace

void find_pins(const StageInput& input, Conclusion& conclusion) {
  Answer& answer = *conclusion.answer;
  if (!has_edge(answer) || !bad_side(answer)) return;
  const TargetRule rule = conclusion.rules.back();
  for (const Point& safe : conclusion.safe) {
    if (has_ever_hit(input, safe, rule)) {
      conclusion.note(NoteKind::clean_side_hits_elsewhere);
      continue;
    }
    for (const AxisId& package : answer.culprits) {
      if (package.kind() != AxisKind::package) continue;
      const std::optional<std::string> pin = pin_for(answer, package, safe.at(package));
      if (!pin || std::ranges::count(answer.pins, *pin) > 0) continue;
      // The search held the other axes at their good values, and the user will not.
      Point pinned = rule.bad;
      pinned[package] = safe.at(package);
      if (pinned == safe) {
        answer.pins.push_back(*pin);
        continue;
      }
      if (!answer.pins.empty() && !input.plan.settings.window) continue;
      const int enough =
          trials_to_tell_from(input, {rule.bad, conclusion.conditions}, rule, input.plan.settings.confidence);
      const Check check =
          check_point(input, Activity::checking_a_pin, {pinned, conclusion.conditions}, rule, enough);
      conclusion.want(check.batch);
      if (check.clean) answer.pins.push_back(*pin);
      if (check.hit()) {
        conclusion.note(NoteKind::pin_not_enough, *pin);
      }
    }
  }
}

}  // namespace crashbisect::engine

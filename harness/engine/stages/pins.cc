#include "engine/stages/pins.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/stages/check.h"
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
bool has_ever_hit(const Scheduler& scheduler, const Point& point, const TargetRule& rule) {
  const Matching matching = match_classes(scheduler.history(), rule);
  return std::ranges::any_of(scheduler.history().rows(), [&](const PointHistory& row) {
    return row.spec.point == point && count_trials(scheduler.history(), row, matching).target > 0;
  });
}

}  // namespace

void find_pins(Scheduler& scheduler, Conclusion& conclusion) {
  Answer& answer = *conclusion.answer;
  if (!has_edge(answer) || !bad_side(answer)) return;
  const TargetRule rule = conclusion.rules.back();
  for (const Point& safe : conclusion.safe) {
    if (has_ever_hit(scheduler, safe, rule)) {
      conclusion.notes.emplace_back(
          "The clean side of the edge has the same crash under other conditions, so the bug is older than "
          "the edge, and no pin is safe.");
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
      if (!answer.pins.empty() && !scheduler.plan().settings.window) continue;
      const int enough = trials_to_tell_from(scheduler, {rule.bad, conclusion.conditions}, rule,
                                             scheduler.plan().settings.confidence);
      const Check check =
          check_point(scheduler, "checking a pin", {pinned, conclusion.conditions}, rule, enough);
      conclusion.complete = conclusion.complete && check.complete;
      if (check.clean) answer.pins.push_back(*pin);
      if (check.hit()) {
        conclusion.notes.push_back(
            fmt::format("{} alone does not mend the bad end, which still hits with it: another change there "
                        "is enough too.",
                        *pin));
      }
    }
  }
}

}  // namespace crashbisect::engine

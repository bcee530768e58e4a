// A pin is a promise about every release that it lets in, so trials must show the one that it installs to be
// safe.
#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "engine/stages/check.h"
#include "engine/stages/steps.h"
#include "packaging/version.h"
#include "search/answer/claims.h"
#include "search/model/constants.h"

namespace crashbisect::engine {
namespace {

// How many of the newest releases are tried, if they are broken, before the pin names one release only.
constexpr size_t most_latest_tried = 3;

// An amplifier that was dropped, or tracing, may have shown a hit that the search's own conditions didn't.
bool has_ever_hit(const StageInput& input, const Point& point, const Target& rule) {
  const Matching matching = match_classes(input.history, rule);
  return std::ranges::any_of(input.history.entries(), [&](const PointHistory& entry) {
    return entry.spec.point == point && count_trials(input.history, entry, matching).target > 0;
  });
}

// The pins of one package, in the user's own bad environment.
class PinSearch {
 public:
  PinSearch(const StageInput& input, Conclusion& conclusion, const AxisId& package)
      : input_(input), conclusion_(conclusion), package_(package), rule_(conclusion.rules.back()) {
    const auto axis = std::ranges::find(input.plan.axes, package, &Axis::id);
    if (axis != input.plan.axes.end()) axis_ = *axis;
  }

  // For a safe release that is older than the crash.
  std::optional<std::string> below(const std::string& safe) {
    const std::string& bad = conclusion_.answer->first_bad->at(package_);
    auto release = std::ranges::find(axis_.values.rbegin(), axis_.values.rend(), safe);
    const bool yanked = std::ranges::count(axis_.yanked, safe) > 0;
    while (release != axis_.values.rend() && std::ranges::count(axis_.yanked, *release) > 0) ++release;
    if (yanked && release == axis_.values.rend()) return std::nullopt;
    const std::string version = yanked ? *release : safe;
    // In a range, the releases just below the bad one were never seen to be good.
    const bool adjoins = conclusion_.answer->status == Status::found;
    const std::string pin = requirement(adjoins ? "<" + bad : "<=" + version, version);
    return is_safe(version, pin) ? std::optional(pin + followers(version, "<=")) : std::nullopt;
  }

  // For the first release with the fix.
  std::optional<std::string> above(const std::string& fixed) {
    const LookupResult* listed = conclusion_.look_up(
        input_.history,
        {LookupKind::releases, package_.name(), {fixed, std::string(latest_value)}, at(fixed)});
    if (listed == nullptr) return std::nullopt;
    std::vector<std::string> releases = listed->versions;
    std::erase_if(releases,
                  [&](const std::string& version) { return std::ranges::count(axis_.yanked, version) > 0; });
    if (releases.empty() || !is_safe(releases[0], requirement(">=" + releases[0], releases[0])))
      return std::nullopt;
    conclusion_.added_axes.push_back({package_, releases});
    const std::optional<std::string> limit = upper_limit(releases);
    if (!limit) return std::nullopt;
    if (*limit == "<=" + releases[0])
      return requirement("==" + releases[0], releases[0]) + followers(releases[0], "==");
    return requirement(">=" + releases[0] + (limit->empty() ? "" : "," + *limit), releases[0]) +
           followers(releases[0], ">=");
  }

 private:
  // The search held the other axes at their good values, and the user will not.
  [[nodiscard]] Point at(const std::string& version) const {
    Point point = rule_.bad;
    point[package_] = version;
    return point;
  }

  // Only == may name a local version.
  [[nodiscard]] std::string requirement(const std::string& specifiers, const std::string& installs) const {
    const std::optional<Version> version = Version::parse(installs);
    return package_.name() + (!version || version->local().empty() ? specifiers : "==" + installs);
  }

  // The packages that follow this one must move with it.
  [[nodiscard]] std::string followers(const std::string& version, const std::string& relation) const {
    const auto lock = input_.history.locks.find(environment_axes(at(version)));
    std::string text;
    for (const auto& [follower, leader] : input_.plan.recipe.follow) {
      const LockEntry* entry = lock != input_.history.locks.end() ? lock->second.find(follower) : nullptr;
      if (leader == package_.name() && entry != nullptr) text += " " + follower + relation + entry->version;
    }
    return text;
  }

  Check check(const std::string& version, Activity activity) {
    const int needed = search::clean_trials_needed(search::safe_rate, input_.plan.settings.confidence, 1, 0);
    const Check result = check_point(
        input_, activity, {at(version), as_the_user_runs_it(input_, conclusion_.conditions)}, rule_, needed);
    conclusion_.want(result.batch);
    return result;
  }

  bool is_safe(const std::string& version, const std::string& pin) {
    const Check result = check(version, Activity::checking_a_pin);
    if (result.hit()) conclusion_.note(NoteKind::pin_not_enough, pin);
    return result.clean;
  }

  // What keeps out the newest of `releases`, if it isn't safe; empty if it is. Nothing while that is unknown.
  std::optional<std::string> upper_limit(std::vector<std::string> releases) {
    const size_t listed = releases.size();
    conclusion_.answer->latest = at(releases.back());
    for (; releases.size() > 1 && listed - releases.size() < most_latest_tried; releases.pop_back()) {
      const Check newest = check(releases.back(), Activity::checking_the_latest_release);
      if (newest.batch) return std::nullopt;
      if (newest.clean) return releases.size() == listed ? "" : "<=" + releases.back();
      if (newest.hit()) return limit_before_return(releases);
      if (releases.size() == listed) conclusion_.note(NoteKind::latest_untestable, package_, releases.back());
    }
    return listed == 1 ? "" : "<=" + releases[0];
  }

  // The last of `releases` crashes again, so where that begins is a search of its own.
  std::optional<std::string> limit_before_return(const std::vector<std::string>& releases) {
    conclusion_.note(NoteKind::crash_returns, package_, releases.back());
    Settings settings = input_.plan.settings;
    settings.window = false;
    const Space space({{package_, releases}}, at(releases.front()), at(releases.back()), settings);
    Conclusion second;
    settle_edge(input_, space,
                find_edge(input_, space, as_the_user_runs_it(input_, conclusion_.conditions), rule_), second);
    conclusion_.want(second.batch);
    if (second.batch) return std::nullopt;
    const Answer& answer = *second.answer;
    if (!answer.confirmed) return "<=" + releases[0];
    return answer.status == Status::found ? "<" + answer.first_bad->at(package_)
                                          : "<=" + answer.last_good->at(package_);
  }

  const StageInput& input_;
  Conclusion& conclusion_;
  const AxisId package_;
  const Target rule_;
  Axis axis_;
};

}  // namespace

void find_pins(const StageInput& input, Conclusion& conclusion) {
  Answer& answer = *conclusion.answer;
  if (!answer.confirmed) return;
  for (const Point& safe : conclusion.safe) {
    if (has_ever_hit(input, safe, conclusion.rules.back())) {
      conclusion.note(NoteKind::clean_side_hits_elsewhere);
      continue;
    }
    const bool is_fix = safe == answer.first_fixed;
    const Point& bad = is_fix ? *answer.last_bad : *bad_side(answer);
    // Any one culprit will do, and checking each would take as many trials again.
    if (!is_fix && !answer.pins.empty()) continue;
    for (const AxisId& package : answer.culprits) {
      if (package.kind() != AxisKind::package) continue;
      const std::optional<Version> safe_version = Version::parse(safe.at(package));
      const std::optional<Version> bad_version = Version::parse(bad.at(package));
      if (!safe_version || !bad_version || safe_version == bad_version) continue;
      PinSearch search(input, conclusion, package);
      const auto pin =
          safe_version > bad_version ? search.above(safe.at(package)) : search.below(safe.at(package));
      if (pin) answer.pins.push_back(*pin);
    }
  }
}

}  // namespace crashbisect::engine

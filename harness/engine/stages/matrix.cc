#include <algorithm>
#include <optional>
#include <vector>

#include "engine/stages/edge.h"
#include "engine/stages/stages.h"

namespace crashbisect::engine {

Conclusion run_matrix(const StageInput& input) {
  const std::vector<Point>& points = input.plan.points;
  const Settings& settings = input.plan.settings;
  const TargetRule rule = target_rule_for(input.plan, {}, std::nullopt, std::nullopt);
  const Matching matching = match_classes(input.history, rule);
  Conclusion conclusion{.rules = {rule}, .conditions = input.conditions()};
  for (size_t i = 0; i < points.size(); ++i) {
    const TrialSpec spec{points[i], input.conditions()};
    const PointCount count = count_trials_at(input.history, spec, matching);
    const int missing = settings.trials - count.trials;
    if (missing <= 0 || count.untestable || (settings.until_hit && count.hits() > 0)) continue;
    conclusion.want(TrialBatch{.rule = rule,
                               .width = settings.jobs,
                               .trials_left = missing + 1.0 * settings.trials * (points.size() - i - 1)});
    std::vector<TrialSpec>& trials = conclusion.batch->trials;
    const int room = input.capacity.slots(settings.jobs) - static_cast<int>(trials.size());
    if (room <= 0) break;
    // A point that must first be built takes one slot; the others go to later points meanwhile.
    const EnvironmentState state = input.capacity.state(spec.point);
    const int most = state == EnvironmentState::ready ? room : state == EnvironmentState::building ? 0 : 1;
    trials.insert(trials.end(), std::clamp(missing - input.outstanding(spec), 0, most), spec);
  }
  return conclusion;
}

}  // namespace crashbisect::engine

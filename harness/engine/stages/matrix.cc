#include "engine/stages/matrix.h"

#include <algorithm>

namespace crashbisect::engine {

bool run_matrix(Scheduler& scheduler, const TargetRule& rule) {
  const Plan& plan = scheduler.plan();
  const Settings& settings = plan.settings;
  size_t first_open = 0;
  const auto strategy = [&](int slots) {
    const Matching matching = match_classes(scheduler.history(), rule);
    TrialBatch batch;
    for (size_t i = first_open; i < plan.points.size(); ++i) {
      const TrialSpec spec{plan.points[i], scheduler.conditions()};
      const PointCount count = count_trials_at(scheduler.history(), spec, matching);
      const bool over = count.untestable || (settings.until_hit && count.hits() > 0);
      const int missing = over ? 0 : settings.trials - count.trials;
      if (missing <= 0 && i == first_open) {
        ++first_open;
        continue;
      }
      if (i == first_open) batch.trials_left = missing + 1.0 * settings.trials * (plan.points.size() - i - 1);
      const int room = slots - static_cast<int>(batch.trials.size());
      if (room <= 0) break;
      // A point that must first be built takes one slot; the others go to later points meanwhile.
      const EnvironmentPool::State state = scheduler.environments().state(spec.point);
      const int most = state == EnvironmentPool::State::ready      ? room
                       : state == EnvironmentPool::State::building ? 0
                                                                   : 1;
      batch.trials.insert(batch.trials.end(), std::clamp(missing - scheduler.outstanding(spec), 0, most),
                          spec);
    }
    batch.done = first_open == plan.points.size();
    return batch;
  };
  return scheduler.pursue("running", rule, settings.jobs, strategy);
}

}  // namespace crashbisect::engine

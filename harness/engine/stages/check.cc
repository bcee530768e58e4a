#include "engine/stages/check.h"

#include <algorithm>

#include "search/model/rates.h"

namespace crashbisect::engine {

Check check_point(Scheduler& scheduler, const std::string& stage, const TrialSpec& spec,
                  const TargetRule& rule, int enough) {
  // As many trials that say nothing, with few clean ones among them, mean that the point is broken.
  constexpr int silent_limit = 5;
  constexpr int few_trials = 10;
  Check check;
  check.complete = scheduler.pursue(stage, rule, spec.conditions.jobs, [&](int slots) {
    check.count = count_trials_at(scheduler.history(), spec, match_classes(scheduler.history(), rule));
    const PointCount& count = check.count;
    check.clean = !check.hit() && count.clean >= enough;
    const bool broken = count.untestable || count.trials - count.clean >= silent_limit * (count.clean + 1);
    TrialBatch batch{.done = check.hit() || check.clean || broken,
                     .trials_left = (enough - count.clean) / 2.0};
    // Where few trials are enough, the first one most likely settles it.
    const int wanted = count.trials == 0 && enough <= few_trials ? 1 : enough - count.clean;
    batch.trials.assign(std::clamp(wanted - scheduler.outstanding(spec), 0, slots), spec);
    return batch;
  });
  return check;
}

int trials_to_tell_from(const Scheduler& scheduler, const TrialSpec& bad, const TargetRule& rule,
                        double confidence) {
  // Pooled over the points that have hit, since `bad` alone may have had a single trial.
  const Matching matching = match_classes(scheduler.history(), rule);
  int hits = 0;
  int trials = 0;
  for (const PointHistory& row : scheduler.history().rows()) {
    const PointCount count = count_trials(scheduler.history(), row, matching);
    if (row.spec.conditions != bad.conditions || count.hits() == 0) continue;
    hits += count.hits();
    trials += count.trials;
  }
  const PointCount own = count_trials_at(scheduler.history(), bad, matching);
  const double rate =
      std::min(search::rate_interval(hits, trials).low, search::rate_interval(own.hits(), own.trials).high);
  return std::max(1,
                  search::trials_to_exclude(std::max(rate, scheduler.plan().settings.min_rate), confidence));
}

}  // namespace crashbisect::engine

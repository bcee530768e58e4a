#include "engine/stages/check.h"

#include <algorithm>

#include "search/model/rates.h"

namespace crashbisect {

Check check_point(Lab& lab, const std::string& stage, const Probe& probe, const Aim& aim, int enough) {
  // As many trials that say nothing, with few clean ones among them, mean that the point is broken.
  constexpr int silent_limit = 5;
  constexpr int few_trials = 10;
  Check check;
  check.complete = lab.pursue(stage, aim, probe.conditions.jobs, [&](int slots) {
    check.count = count_probe(lab.ledger(), probe, judge_faces(lab.ledger(), aim));
    const RowCount& count = check.count;
    check.clean = !check.hit() && count.clean >= enough;
    const bool broken = count.untestable || count.trials - count.clean >= silent_limit * (count.clean + 1);
    Demand demand{.done = check.hit() || check.clean || broken, .trials_left = (enough - count.clean) / 2.0};
    // Where few trials are enough, the first one most likely settles it.
    const int wanted = count.trials == 0 && enough <= few_trials ? 1 : enough - count.clean;
    demand.probes.assign(std::clamp(wanted - lab.outstanding(probe), 0, slots), probe);
    return demand;
  });
  return check;
}

int trials_to_tell_from(const Lab& lab, const Probe& bad, const Aim& aim, double confidence) {
  // Pooled over the points that have hit, since `bad` alone may have had a single trial.
  const Verdicts verdicts = judge_faces(lab.ledger(), aim);
  int hits = 0;
  int trials = 0;
  for (const Row& row : lab.ledger().rows()) {
    const RowCount count = count_row(lab.ledger(), row, verdicts);
    if (row.probe.conditions != bad.conditions || count.hits() == 0) continue;
    hits += count.hits();
    trials += count.trials;
  }
  const RowCount own = count_probe(lab.ledger(), bad, verdicts);
  const double rate = std::min(rate_interval(hits, trials).low, rate_interval(own.hits(), own.trials).high);
  return std::max(1, trials_to_exclude(std::max(rate, lab.plan().settings.min_rate), confidence));
}

}  // namespace crashbisect

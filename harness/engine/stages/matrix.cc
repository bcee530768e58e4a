#include "engine/stages/matrix.h"

#include <algorithm>

namespace crashbisect {

bool run_matrix(Lab& lab, const Aim& aim) {
  const Plan& plan = lab.plan();
  const Settings& settings = plan.settings;
  size_t first_open = 0;
  const auto strategy = [&](int slots) {
    const Verdicts verdicts = judge_faces(lab.ledger(), aim);
    Demand demand;
    for (size_t i = first_open; i < plan.points.size(); ++i) {
      const Probe probe{plan.points[i], lab.conditions()};
      const RowCount count = count_probe(lab.ledger(), probe, verdicts);
      const bool over = count.untestable || (settings.until_hit && count.hits() > 0);
      const int missing = over ? 0 : settings.trials - count.trials;
      if (missing <= 0 && i == first_open) {
        ++first_open;
        continue;
      }
      if (i == first_open)
        demand.trials_left = missing + 1.0 * settings.trials * (plan.points.size() - i - 1);
      const int room = slots - static_cast<int>(demand.probes.size());
      if (room <= 0) break;
      // A point that must first be built takes one slot; the others go to later points meanwhile.
      const Workshop::State state = lab.workshop().state(probe.point);
      const int most = state == Workshop::State::ready ? room : state == Workshop::State::building ? 0 : 1;
      demand.probes.insert(demand.probes.end(), std::clamp(missing - lab.outstanding(probe), 0, most), probe);
    }
    demand.done = first_open == plan.points.size();
    return demand;
  };
  return lab.pursue("running", aim, settings.jobs, strategy);
}

}  // namespace crashbisect

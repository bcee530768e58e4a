#include <optional>

#include "engine/stages/amplifiers.h"
#include "engine/stages/check.h"
#include "engine/stages/edge.h"
#include "engine/stages/stages.h"
#include "search/model/constants.h"

namespace crashbisect::engine {

Conclusion catch_crash(const StageInput& input) {
  const Plan& plan = input.plan;
  const TargetRule rule = follow_up_rule(plan);
  Conclusion conclusion{.rules = {rule}, .conditions = input.conditions()};
  if (!plan.earlier.target.empty()) return conclusion;
  const auto try_plainly = [&](int trials) {
    return check_point(input, Activity::catching_the_crash, {plan.bad, input.conditions()}, rule, trials);
  };
  const Check first = try_plainly(search::trials_that_prove_rare);
  conclusion.want(first.batch);
  // A choice of amplifier that has begun is finished, even if a plain trial hits meanwhile.
  if (first.count.clean < search::trials_that_prove_rare) return conclusion;
  if (plan.settings.auto_amplify) {
    conclusion.announcements.push_back({NoteKind::crash_is_rare});
    const std::optional<Conditions> amplifier =
        choose_amplifier(input, plan.bad, rule, goal_for_a_search, true, conclusion);
    if (!amplifier) return conclusion;
    if (*amplifier != input.conditions()) {
      conclusion.conditions = *amplifier;
      return conclusion;
    }
  }
  conclusion.want(
      try_plainly(search::trials_to_exclude(plan.settings.min_rate, plan.settings.confidence)).batch);
  return conclusion;
}

}  // namespace crashbisect::engine

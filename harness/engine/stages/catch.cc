#include <algorithm>
#include <optional>

#include "engine/stages/amplifiers.h"
#include "engine/stages/check.h"
#include "engine/stages/edge.h"
#include "engine/stages/stages.h"
#include "search/model/constants.h"

namespace crashbisect::engine {
namespace {

// Whether it is worth a few more trials to learn if the crash is flaky. Delays only help where threads meet.
bool may_be_a_quick_race(const StageInput& input, const Matching& matching) {
  return input.history.mean_seconds().value_or(0) < search::quick_trial_seconds &&
         !crashes_in_only_thread(input.history, matching);
}

}  // namespace

Conclusion catch_crash(const StageInput& input) {
  const Plan& plan = input.plan;
  Target rule = known_target(plan);
  const TrialSpec plain{plan.bad, input.conditions()};
  Conclusion conclusion{.rules = {rule}, .conditions = input.conditions()};
  if (!plan.earlier.target.empty()) return conclusion;
  const auto try_plainly = [&](int trials) {
    return check_point(input, Activity::catching_the_crash, plain, rule, trials);
  };
  const Check first = try_plainly(search::trials_that_prove_rare);
  conclusion.want(first.batch);
  const PointCount& count = first.count;
  // A choice of amplifier that has begun is finished, even if a plain trial hits meanwhile.
  const bool rare = count.clean >= search::trials_that_prove_rare;
  const bool choosing = std::ranges::any_of(input.history.entries(), [](const PointHistory& entry) {
    return !entry.spec.conditions.delays.empty();
  });
  if (!rare && !choosing) {
    if (!first.hit() || !plan.settings.auto_amplify || count.hits() >= 2 * (count.clean + 1) ||
        !may_be_a_quick_race(input, match_classes(input.history, rule)))
      return conclusion;
    if (count.clean < search::misses_that_prove_flaky) {
      if (count.trials >= 2 * search::trials_that_prove_rare) return conclusion;
      TrialBatch batch{
          .activity = Activity::catching_the_crash, .rule = rule, .width = plain.conditions.jobs};
      if (input.outstanding(plain) == 0)
        batch.trials.assign(std::min(1, input.capacity.slots(batch.width)), plain);
      conclusion.want(batch);
      return conclusion;
    }
  }
  if (plan.settings.auto_amplify) {
    conclusion.announcements.push_back({NoteKind::crash_is_rare});
    conclusion.rules = {rule = rule_for_plain_hits(input.history, plain, rule)};
    const std::optional<Conditions> amplifier = choose_amplifier(
        input, plan.bad, rule, first.hit() ? goal_when_unasked : goal_for_a_search, true, conclusion);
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

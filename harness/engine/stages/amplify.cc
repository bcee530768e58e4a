#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/stages/check.h"
#include "engine/stages/steps.h"
#include "search/model/rates.h"
#include "search/policy/amplifier_selection.h"

namespace crashbisect::engine {
namespace {

// Each makes a use after free or an overrun fail sooner: in glibc's heap, and in Python's.
constexpr std::array allocator_checks{"env.MALLOC_PERTURB_=165", "env.PYTHONMALLOC=debug"};

// The original settings come first.
std::vector<Conditions> amplifiers_for(const StageInput& input, const Space& space) {
  const Plan& plan = input.plan;
  const Conditions original = input.conditions();
  std::vector<Conditions> settings_to_try{original};
  const auto enter = [&](const std::string& setting) {
    settings_to_try.push_back({original.traced, original.jobs, setting});
  };
  const std::optional<Point> good = space.good();
  for (const Axis& axis : plan.axes) {
    const std::string& held = space.bad().at(axis.id);
    if (axis.id.shapes_environment() || (good && good->at(axis.id) != held)) continue;
    for (const std::string& value : axis.values) {
      if (value != held) enter(axis.id.name() + "=" + value);
    }
  }
  for (const std::string_view setting : allocator_checks) {
    if (!space.bad().contains(AxisId(std::string(setting.substr(0, setting.find('='))))))
      enter(std::string(setting));
  }
  if (may_widen(plan)) settings_to_try.push_back({original.traced, 2 * original.jobs});
  return settings_to_try;
}

search::AmplifierTrials trials_with(const StageInput& input, const TrialSpec& spec,
                                    const Matching& matching) {
  search::AmplifierTrials trials{.running = input.outstanding(spec)};
  const PointHistory* entry = input.history.find(spec);
  if (entry == nullptr) return trials;
  trials.untestable = count_trials(input.history, *entry, matching).untestable;
  for (const CountedTrial& trial : entry->counted) {
    trials.trials.emplace_back(matching.matches[trial.outcome_class] != Match::other,
                               trial.seconds / spec.conditions.jobs);
  }
  return trials;
}

// The winner, or nothing while the conclusion asks for more trials.
std::optional<Conditions> choose_amplifier(const StageInput& input, const Space& space,
                                           Conclusion& conclusion) {
  if (input.history.amplifier) return input.history.amplifier;
  const std::vector<Conditions> settings_to_try = amplifiers_for(input, space);
  const TargetRule rule = target_rule_for(input.plan, space.bad(), space.good(), std::nullopt);
  const Matching matching = match_classes(input.history, rule);
  const int width = settings_to_try.front().jobs;
  const int widest = settings_to_try.back().jobs;
  std::vector<search::AmplifierTrials> counts;
  for (const Conditions& conditions : settings_to_try)
    counts.push_back(trials_with(input, {space.bad(), conditions}, matching));
  // Trials of two widths must not overlap, so the wide setting runs in rounds of its own.
  const bool wide_running = widest > width && counts.back().running > 0;
  const search::AmplifierSelection state = search::select_amplifier(
      counts, input.plan.settings.min_rate, wide_running ? 0 : input.capacity.slots(width));
  if (state.settled) return conclusion.chosen_amplifier = settings_to_try[state.winner];
  TrialBatch batch{.activity = Activity::racing_settings, .rule = rule, .width = widest};
  for (const int index : state.next) {
    if (settings_to_try[index].jobs > width) break;
    batch.trials.push_back({space.bad(), settings_to_try[index]});
  }
  if (batch.trials.empty() && input.capacity.busy_slots == 0)
    batch.trials.assign(input.capacity.slots(widest),
                        {space.bad(), state.next.empty() ? settings_to_try.front() : settings_to_try.back()});
  conclusion.want(batch);
  return std::nullopt;
}

std::string amplifier_name(const Conditions& conditions) {
  return conditions.amplifier.empty() ? fmt::format("{} trials side by side", conditions.jobs)
                                      : conditions.amplifier;
}

}  // namespace

bool may_widen(const Plan& plan) {
  return plan.settings.amplify && plan.settings.executor == ExecutorKind::local &&
         !plan.recipe.workload.wrapped && plan.machine.gpus.empty() &&
         plan.settings.jobs >= plan.machine.cores;
}

bool search_amplified(const StageInput& input, const Space& space, Conclusion& conclusion) {
  const std::optional<Conditions> winner = choose_amplifier(input, space, conclusion);
  const auto give_up = [&](const Note& why) {
    conclusion.notes.push_back(why);
    return false;
  };
  if (!winner) return false;
  if (*winner == input.conditions()) return give_up({NoteKind::no_amplifier_helped});

  const std::string name = amplifier_name(*winner);
  const Edge edge = find_edge(input, space, *winner);
  Conclusion amplified = conclusion;
  conclude(amplified, space, edge);
  const Answer& answer = *amplified.answer;
  if (amplified.complete() && (!has_edge(answer) || !clean_side(answer))) {
    return give_up(make_note(NoteKind::amplifier_shows_no_edge, name));
  }
  const PointCount at_end =
      count_trials_at(input.history, {space.bad(), *winner}, match_classes(input.history, edge.rule));
  amplified.note(NoteKind::amplified, name, at_end.hits(), at_end.trials);
  if (amplified.complete()) {
    const Settings& settings = input.plan.settings;
    const Check original =
        check_point(input, Activity::checking_the_original_settings, {*bad_side(answer), input.conditions()},
                    edge.rule, search::trials_to_exclude(settings.min_rate, settings.confidence));
    if (!original.batch && !original.hit()) {
      return give_up(make_note(NoteKind::amplifier_shows_other_crash, name));
    }
    amplified.want(original.batch);
    amplified.notes.push_back(original.hit() ? make_note(NoteKind::also_hits_unamplified,
                                                         original.count.hits(), original.count.trials)
                                             : Note{NoteKind::not_checked_unamplified});
  }
  conclusion = std::move(amplified);
  return true;
}

}  // namespace crashbisect::engine

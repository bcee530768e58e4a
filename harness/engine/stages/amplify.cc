#include "engine/stages/amplify.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "engine/stages/check.h"
#include "model/codec.h"
#include "search/model/rates.h"
#include "search/policy/amplifier_selection.h"

namespace crashbisect::engine {
namespace {

// Each makes a use after free or an overrun fail sooner: in glibc's heap, and in Python's.
constexpr std::array allocator_checks{"env.MALLOC_PERTURB_=165", "env.PYTHONMALLOC=debug"};

// The original settings come first.
std::vector<Conditions> entrants_for(const Scheduler& scheduler, const Space& space) {
  const Plan& plan = scheduler.plan();
  const Conditions original = scheduler.conditions();
  std::vector<Conditions> entrants{original};
  const auto enter = [&](const std::string& setting) {
    entrants.push_back({original.traced, original.jobs, setting});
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
  if (may_widen(plan)) entrants.push_back({original.traced, 2 * original.jobs});
  return entrants;
}

search::AmplifierTrials entrant_at(const Scheduler& scheduler, const TrialSpec& spec,
                                   const Matching& matching) {
  search::AmplifierTrials entrant{.running = scheduler.outstanding(spec)};
  const PointHistory* row = scheduler.history().find(spec);
  if (row == nullptr) return entrant;
  entrant.untestable = count_trials(scheduler.history(), *row, matching).untestable;
  for (const CountedTrial& mark : row->counted) {
    entrant.trials.emplace_back(matching.matches[mark.outcome_class] != Match::other,
                                mark.seconds / spec.conditions.jobs);
  }
  return entrant;
}

// Nothing if the budget ended first.
std::optional<Conditions> race_settings(Scheduler& scheduler, const Space& space) {
  const std::vector<Conditions> entrants = entrants_for(scheduler, space);
  const TargetRule rule = target_rule_for(scheduler.plan(), space.bad(), space.good(), std::nullopt);
  const int width = entrants.front().jobs;
  const int widest = entrants.back().jobs;
  search::AmplifierSelection state;
  bool wide_round_due = false;
  const bool settled = scheduler.pursue("racing settings", rule, widest, [&](int slots) {
    const Matching matching = match_classes(scheduler.history(), rule);
    std::vector<search::AmplifierTrials> field;
    for (const Conditions& conditions : entrants)
      field.push_back(entrant_at(scheduler, {space.bad(), conditions}, matching));
    // Trials of two widths must not overlap, so the wide entrant runs in rounds of its own.
    const bool wide_running = widest > width && field.back().running > 0;
    const int room = wide_running || wide_round_due ? 0 : std::max(0, slots - (widest - width));
    state = search::select_amplifier(field, scheduler.plan().settings.min_rate, room);
    TrialBatch batch{.done = state.settled};
    for (const int index : state.next) {
      if (entrants[index].jobs > width) wide_round_due = true;
      if (entrants[index].jobs == width) batch.trials.push_back({space.bad(), entrants[index]});
    }
    const bool idle = std::ranges::all_of(
        field, [](const search::AmplifierTrials& entrant) { return entrant.running == 0; });
    if (idle && batch.trials.empty() && !state.settled && slots > 0) {
      batch.trials.assign(slots, {space.bad(), wide_round_due ? entrants.back() : entrants.front()});
      wide_round_due = false;
    }
    return batch;
  });
  return settled ? std::optional(entrants[state.winner]) : std::nullopt;
}

// The race is run once: the search's own trials must not reopen it.
std::optional<Conditions> chosen_settings(Scheduler& scheduler, const Space& space) {
  if (const auto stored = scheduler.store().value("amplifier")) return decode<Conditions>(*stored);
  const std::optional<Conditions> winner = race_settings(scheduler, space);
  if (winner && !scheduler.closed()) scheduler.store().set_value("amplifier", encode(*winner));
  return winner;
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

bool search_amplified(Scheduler& scheduler, const Space& space, Conclusion& conclusion) {
  const std::optional<Conditions> winner = chosen_settings(scheduler, space);
  const auto give_up = [&](const std::string& why) {
    conclusion.notes.push_back(why + ", so the search used the original settings.");
    return false;
  };
  if (!winner) return false;
  if (*winner == scheduler.conditions()) return give_up("No setting made the crash more frequent");

  const std::string name = amplifier_name(*winner);
  const Edge edge = find_edge(scheduler, space, *winner);
  Conclusion amplified = conclusion;
  conclude(amplified, space, edge);
  const Answer& answer = *amplified.answer;
  if (amplified.complete && (!has_edge(answer) || !clean_side(answer))) {
    return give_up(fmt::format("With {} the good end does not stay clean, or no edge shows", name));
  }
  const PointCount at_end = count_trials_at(scheduler.history(), {space.bad(), *winner},
                                            match_classes(scheduler.history(), edge.rule));
  amplified.notes.push_back(fmt::format("Amplified with {}: the bad end then hit in {} of {} trials.", name,
                                        at_end.hits(), at_end.trials));
  if (amplified.complete) {
    const Settings& settings = scheduler.plan().settings;
    const Check original =
        check_point(scheduler, "checking the original settings", {*bad_side(answer), scheduler.conditions()},
                    edge.rule, search::trials_to_exclude(settings.min_rate, settings.confidence));
    if (original.complete && !original.hit()) {
      return give_up(fmt::format("The edge found with {} did not show the same crash without it", name));
    }
    amplified.complete = original.complete;
    amplified.notes.push_back(original.hit()
                                  ? fmt::format("Under the original settings the bad side of the edge has "
                                                "the same crash, in {} of {} trials.",
                                                original.count.hits(), original.count.trials)
                                  : "The budget ended before the edge was seen under the original settings.");
  }
  conclusion = std::move(amplified);
  return true;
}

}  // namespace crashbisect::engine

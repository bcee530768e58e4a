#include "engine/scheduler.h"

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "engine/timeouts.h"

namespace crashbisect {
namespace {

// From this width on, one slot for building ahead costs less than waiting for each build would.
constexpr int width_that_builds_ahead = 4;
constexpr double progress_interval = 0.1;

}  // namespace

Lab::Lab(const Plan& plan, RunStore& store, Equipment equipment)
    : plan_(plan),
      store_(store),
      equipment_(equipment),
      ledger_(plan.recipe.expect),
      workshop_(plan, equipment.installer, equipment.secrets, store),
      audit_(plan),
      edits_(plan),
      started_(equipment.clock.now()),
      earlier_seconds_(store.seconds()) {
  store.for_each_trial([&](const StoredTrial& trial) { ledger_.record(trial, event_of(trial)); });
}

Conditions Lab::conditions() const { return {plan_.settings.trace, plan_.settings.jobs}; }

double Lab::seconds() const { return earlier_seconds_ + equipment_.clock.now() - started_; }

double Lab::budget_used() const {
  const Settings& settings = plan_.settings;
  return std::max(settings.budget_trials > 0 ? 1.0 * ledger_.finished() / settings.budget_trials : 0,
                  settings.budget_seconds > 0 ? seconds() / settings.budget_seconds : 0);
}

int Lab::outstanding(const Probe& probe) const {
  const Row* row = ledger_.find(probe);
  return (row != nullptr ? static_cast<int>(row->pending.size()) : 0) + awaited_.contains(probe);
}

void Lab::remark(const std::string& text) {
  if (closed_ || !remarks_.insert(text).second) return;
  const std::string masked = equipment_.secrets.mask(text);
  store_.add_remark("note", masked);
  equipment_.watcher.notice(masked);
}

int Lab::free_slots(int width) const {
  const bool builds_take_slots = plan_.settings.executor == ExecutorKind::local;
  const size_t taken = running_.size() + (builds_take_slots ? workshop_.building().size() : 0);
  int free = width - static_cast<int>(taken);
  if (const int budget = plan_.settings.budget_trials; budget > 0) {
    free = std::min(free, budget - ledger_.finished() - static_cast<int>(running_.size()));
  }
  return std::max(free, 0);
}

bool Lab::pursue(const std::string& stage, const Aim& aim, int width, const Strategy& strategy) {
  latest_.reset();
  while (!closed_) {
    check_interrupt();
    const bool spent = budget_used() >= 1;
    const Demand demand = strategy(spent ? 0 : free_slots(width));
    if (demand.done || spent) {
      if (wind_down()) continue;
      return demand.done;
    }
    show_progress(stage, aim, width, demand);
    if (serve(demand, width)) continue;
    invariant(!running_.empty() || workshop_.busy(), "a strategy that isn't done asks for a trial");
    wait();
  }
  return strategy(0).done;
}

// Returns whether the ledger changed, so that the strategy should be asked again at once.
bool Lab::serve(const Demand& demand, int width) {
  const auto unbuilt = std::ranges::find_if(
      demand.likely, [&](const Point& point) { return workshop_.state(point) == Workshop::State::missing; });
  const auto build_ahead = [&] {
    if (unbuilt == demand.likely.end() || workshop_.state(*unbuilt) != Workshop::State::missing) return;
    if (free_slots(width) > 0 && static_cast<int>(workshop_.building().size()) < plan_.machine.cores)
      start_build(*unbuilt);
  };
  const bool roomy = width >= width_that_builds_ahead || plan_.settings.executor != ExecutorKind::local;
  if (roomy && !workshop_.busy() && !running_.empty()) build_ahead();

  for (const Probe& probe : demand.probes) {
    if (free_slots(width) == 0) break;
    const Workshop::State state = workshop_.state(probe.point);
    if (state == Workshop::State::unbuildable) {
      Observation refusal{.id = ledger_.launch(probe), .reason = workshop_.refusal(probe.point)};
      keep({.point = probe.point,
            .conditions = probe.conditions,
            .unbuildable = true,
            .observation = refusal});
      return true;
    }
    if (state == Workshop::State::ready) submit(probe);
    if (state == Workshop::State::missing) start_build(probe.point);
    if (state != Workshop::State::ready) awaited_.insert(probe);
  }
  build_ahead();
  return false;
}

void Lab::start_build(const Point& point) {
  workshop_.start(point);
  if (plan_.settings.executor != ExecutorKind::local || !workshop_.noisy()) return;
  for (auto& [id, trial] : running_) trial.crowded = true;
}

void Lab::submit(const Probe& probe) {
  const Environment* environment = workshop_.environment(probe.point);
  TrialRequest request = make_request(plan_, probe, environment,
                                      fs::absolute(store_.folder() / snapshot_folder), equipment_.secrets);
  const TimeLimit limit = time_limit(plan_.recipe, ledger_, ledger_.find(probe));
  request.timeout = limit.seconds;
  request.id = ledger_.launch(probe);
  const bool crowded = plan_.settings.executor == ExecutorKind::local && workshop_.noisy();
  const bool needs_gpus =
      request.gpus > 0 && (plan_.recipe.required_gpus > 0 || probe.point.contains("gpus"));
  running_.emplace(request.id, Running{probe, limit.tentative, workshop_.cold(probe.point), crowded,
                                       needs_gpus, environment != nullptr ? environment->hold : nullptr});
  equipment_.executor.submit(request);
}

// Cancels, at each point, the trials launched after its last finished one, and waits for the others: to
// drop those would favour quick endings. Returns whether any were left to wait for.
bool Lab::wind_down() {
  workshop_.abandon();
  awaited_.clear();
  if (running_.empty()) return false;
  while (!running_.empty()) {
    for (auto& [id, trial] : running_) {
      const auto& pending = ledger_.find(trial.probe)->pending;
      const bool overtaken = std::any_of(pending.upper_bound(id), pending.end(),
                                         [](const auto& later) { return later.second.has_value(); });
      if (overtaken || trial.cancelled) continue;
      trial.cancelled = true;
      equipment_.executor.cancel(id);
    }
    check_interrupt();
    wait();
  }
  return true;
}

void Lab::wait() {
  // Builds and trials can't be waited for together, so while both go on we look at each in turn.
  constexpr double glance = 0.005;
  if (!running_.empty()) {
    for (Observation& observation : equipment_.executor.poll(workshop_.busy() ? glance : progress_interval)) {
      take_in(std::move(observation));
    }
  } else {
    workshop_.collect(glance);
  }
  workshop_.collect(0);
  std::erase_if(awaited_, [&](const Probe& probe) {
    return workshop_.state(probe.point) != Workshop::State::building;
  });
  for (const std::string& note : equipment_.installer.take_notes()) remark(note);
}

void Lab::show_progress(const std::string& stage, const Aim& aim, int width, const Demand& demand) {
  if (seconds() - shown_at_ < progress_interval) return;
  shown_at_ = seconds();
  Progress progress{.stage = stage, .total_trials = ledger_.finished()};
  if (latest_) {
    const RowCount count = count_probe(ledger_, *latest_, judge_faces(ledger_, aim));
    progress.point = telling_axes(plan_, latest_->point);
    progress.hits = count.hits();
    progress.trials = count.trials;
  }
  if (workshop_.noisy()) {
    for (const Point& point : workshop_.building()) progress.building.push_back(telling_axes(plan_, point));
  }
  for (const Belief& belief : demand.posterior) {
    progress.posterior.push_back({telling_axes(plan_, belief.point), belief.probability});
  }
  // The first trials are cold, and say little about the rate.
  constexpr int trials_before_estimate = 3;
  if (const auto each = ledger_.mean_seconds(); each && ledger_.finished() >= trials_before_estimate)
    progress.seconds_left = demand.trials_left * *each / width;
  equipment_.watcher.update(progress);
}

void Lab::close() {
  closed_ = true;
  for (const auto& [id, trial] : std::exchange(running_, {})) {
    ledger_.forget(trial.probe, id);
    equipment_.executor.cancel(id);
  }
  workshop_.abandon();
  awaited_.clear();
}

}  // namespace crashbisect

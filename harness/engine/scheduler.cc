#include "engine/scheduler.h"

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "engine/timeouts.h"

namespace crashbisect::engine {
namespace {

// From this width on, one slot for building ahead costs less than waiting for each build would.
constexpr int width_that_builds_ahead = 4;
constexpr double progress_interval = 0.1;

}  // namespace

Scheduler::Scheduler(const Plan& plan, store::RunStore& store, Services services)
    : plan_(plan),
      store_(store),
      services_(services),
      history_(plan.recipe.expect),
      environments_(plan, services.installer, services.secrets, store),
      audit_(plan),
      edits_(plan),
      started_(services.clock.now()),
      earlier_seconds_(store.seconds()) {
  store.for_each_trial([&](const store::StoredTrial& trial) { history_.record(trial, event_of(trial)); });
}

Conditions Scheduler::conditions() const { return {plan_.settings.trace, plan_.settings.jobs}; }

double Scheduler::seconds() const { return earlier_seconds_ + services_.clock.now() - started_; }

double Scheduler::budget_used() const {
  const Settings& settings = plan_.settings;
  return std::max(settings.budget_trials > 0 ? 1.0 * history_.finished() / settings.budget_trials : 0,
                  settings.budget_seconds > 0 ? seconds() / settings.budget_seconds : 0);
}

int Scheduler::outstanding(const TrialSpec& spec) const {
  const PointHistory* row = history_.find(spec);
  return (row != nullptr ? static_cast<int>(row->pending.size()) : 0) + awaited_.contains(spec);
}

void Scheduler::remark(const std::string& text) {
  if (closed_ || !remarks_.insert(text).second) return;
  const std::string masked = services_.secrets.mask(text);
  store_.add_remark("note", masked);
  services_.listener.notice(masked);
}

int Scheduler::free_slots(int width) const {
  const bool builds_take_slots = plan_.settings.executor == ExecutorKind::local;
  const size_t taken = running_.size() + (builds_take_slots ? environments_.building().size() : 0);
  int free = width - static_cast<int>(taken);
  if (const int budget = plan_.settings.budget_trials; budget > 0) {
    free = std::min(free, budget - history_.finished() - static_cast<int>(running_.size()));
  }
  return std::max(free, 0);
}

bool Scheduler::pursue(const std::string& stage, const TargetRule& rule, int width,
                       const Strategy& strategy) {
  latest_.reset();
  while (!closed_) {
    check_interrupt();
    const bool spent = budget_used() >= 1;
    const TrialBatch batch = strategy(spent ? 0 : free_slots(width));
    if (batch.done || spent) {
      if (wind_down()) continue;
      return batch.done;
    }
    show_progress(stage, rule, width, batch);
    if (serve(batch, width)) continue;
    invariant(!running_.empty() || environments_.busy(), "a strategy that isn't done asks for a trial");
    wait();
  }
  return strategy(0).done;
}

// Returns whether the history changed, so that the strategy should be asked again at once.
bool Scheduler::serve(const TrialBatch& batch, int width) {
  const auto unbuilt = std::ranges::find_if(batch.likely, [&](const Point& point) {
    return environments_.state(point) == EnvironmentPool::State::missing;
  });
  const auto build_ahead = [&] {
    if (unbuilt == batch.likely.end() || environments_.state(*unbuilt) != EnvironmentPool::State::missing)
      return;
    if (free_slots(width) > 0 && static_cast<int>(environments_.building().size()) < plan_.machine.cores)
      start_build(*unbuilt);
  };
  const bool roomy = width >= width_that_builds_ahead || plan_.settings.executor != ExecutorKind::local;
  if (roomy && !environments_.busy() && !running_.empty()) build_ahead();

  for (const TrialSpec& spec : batch.trials) {
    if (free_slots(width) == 0) break;
    const EnvironmentPool::State state = environments_.state(spec.point);
    if (state == EnvironmentPool::State::unbuildable) {
      Observation refusal{.id = history_.launch(spec), .reason = environments_.refusal(spec.point)};
      keep({.point = spec.point, .conditions = spec.conditions, .unbuildable = true, .observation = refusal});
      return true;
    }
    if (state == EnvironmentPool::State::ready) submit(spec);
    if (state == EnvironmentPool::State::missing) start_build(spec.point);
    if (state != EnvironmentPool::State::ready) awaited_.insert(spec);
  }
  build_ahead();
  return false;
}

void Scheduler::start_build(const Point& point) {
  environments_.start(point);
  if (plan_.settings.executor != ExecutorKind::local || !environments_.noisy()) return;
  for (auto& [id, trial] : running_) trial.crowded = true;
}

void Scheduler::submit(const TrialSpec& spec) {
  const env::Environment* environment = environments_.environment(spec.point);
  Launch request = make_request(plan_, spec, environment, fs::absolute(store_.folder() / snapshot_folder),
                                services_.secrets);
  const TimeLimit limit = time_limit(plan_.recipe, history_, history_.find(spec));
  request.timeout = limit.seconds;
  request.id = history_.launch(spec);
  const bool crowded = plan_.settings.executor == ExecutorKind::local && environments_.noisy();
  const bool needs_gpus = request.gpus > 0 && (plan_.recipe.required_gpus > 0 || spec.point.contains("gpus"));
  running_.emplace(request.id, Running{spec, limit.tentative, environments_.cold(spec.point), crowded,
                                       needs_gpus, environment != nullptr ? environment->hold : nullptr});
  services_.executor.submit(request);
}

// Cancels, at each point, the trials launched after its last finished one, and waits for the others: to
// drop those would favour quick endings. Returns whether any were left to wait for.
bool Scheduler::wind_down() {
  environments_.abandon();
  awaited_.clear();
  if (running_.empty()) return false;
  while (!running_.empty()) {
    for (auto& [id, trial] : running_) {
      const auto& pending = history_.find(trial.spec)->pending;
      const bool overtaken = std::any_of(pending.upper_bound(id), pending.end(),
                                         [](const auto& later) { return later.second.has_value(); });
      if (overtaken || trial.cancelled) continue;
      trial.cancelled = true;
      services_.executor.cancel(id);
    }
    check_interrupt();
    wait();
  }
  return true;
}

void Scheduler::wait() {
  // Builds and trials can't be waited for together, so while both go on we look at each in turn.
  constexpr double glance = 0.005;
  if (!running_.empty()) {
    for (Observation& observation :
         services_.executor.poll(environments_.busy() ? glance : progress_interval)) {
      take_in(std::move(observation));
    }
  } else {
    environments_.collect(glance);
  }
  environments_.collect(0);
  std::erase_if(awaited_, [&](const TrialSpec& spec) {
    return environments_.state(spec.point) != EnvironmentPool::State::building;
  });
  for (const std::string& note : services_.installer.take_notes()) remark(note);
}

void Scheduler::show_progress(const std::string& stage, const TargetRule& rule, int width,
                              const TrialBatch& batch) {
  if (seconds() - shown_at_ < progress_interval) return;
  shown_at_ = seconds();
  Progress progress{.stage = stage, .total_trials = history_.finished()};
  if (latest_) {
    const PointCount count = count_trials_at(history_, *latest_, match_classes(history_, rule));
    progress.point = telling_axes(plan_, latest_->point);
    progress.hits = count.hits();
    progress.trials = count.trials;
  }
  if (environments_.noisy()) {
    for (const Point& point : environments_.building())
      progress.building.push_back(telling_axes(plan_, point));
  }
  for (const Belief& belief : batch.posterior) {
    progress.posterior.push_back({telling_axes(plan_, belief.point), belief.probability});
  }
  // The first trials are cold, and say little about the rate.
  constexpr int trials_before_estimate = 3;
  if (const auto each = history_.mean_seconds(); each && history_.finished() >= trials_before_estimate)
    progress.seconds_left = batch.trials_left * *each / width;
  services_.listener.update(progress);
}

void Scheduler::close() {
  closed_ = true;
  for (const auto& [id, trial] : std::exchange(running_, {})) {
    history_.forget(trial.spec, id);
    services_.executor.cancel(id);
  }
  environments_.abandon();
  awaited_.clear();
}

}  // namespace crashbisect::engine

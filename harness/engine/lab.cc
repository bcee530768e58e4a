#include "engine/lab.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "engine/evidence.h"
#include "engine/timeouts.h"
#include "env/inspect.h"

namespace crashbisect {
namespace {

// A cluster may pre-empt many jobs at once, but trials that never come back at all won't on the next try.
constexpr int most_losses_per_slot = 5;
// From this width on, one slot for building ahead costs less than waiting for each build would.
constexpr int width_that_builds_ahead = 4;
constexpr double progress_interval = 0.1;

// A workload that fails because the disk is full says nothing about its versions.
void refuse_full_disk() {
  constexpr std::uintmax_t least_free = 64 << 10;
  std::error_code error;
  const fs::path folder = fs::temp_directory_path(error);
  const fs::space_info space = fs::space(folder, error);
  if (!error && space.capacity > 0 && space.available < least_free) {
    throw Error(fmt::format("the disk that holds {} is full, so trials can't be trusted", folder.string()));
  }
}

// Among many axes, those that have left the good end.
Point telling_axes(const Plan& plan, Point point) {
  for (const Axis& axis : plan.axes) {
    if (axis.values.size() == 1) point.erase(axis.name);
  }
  constexpr size_t few_axes = 3;
  if (point.size() <= few_axes) return point;
  Point changed = point;
  std::erase_if(changed, [&](const auto& entry) {
    return plan.good.contains(entry.first) && plan.good.at(entry.first) == entry.second;
  });
  return changed.empty() ? point : changed;
}

}  // namespace

std::string owner_key(const Event& event) { return "owner of " + event.module; }

Lab::Lab(const Plan& plan, RunStore& store, Equipment equipment)
    : plan_(plan),
      store_(store),
      equipment_(equipment),
      ledger_(plan.recipe.expect),
      workshop_(plan, equipment.installer, equipment.secrets, store),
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
  TrialRequest request = make_request(plan_, probe, workshop_.environment(probe.point),
                                      fs::absolute(store_.folder() / snapshot_folder), equipment_.secrets);
  const TimeLimit limit = time_limit(plan_.recipe, ledger_, ledger_.find(probe));
  request.timeout = limit.seconds;
  request.id = ledger_.launch(probe);
  const bool crowded = plan_.settings.executor == ExecutorKind::local && workshop_.noisy();
  const bool needs_gpus =
      request.gpus > 0 && (plan_.recipe.required_gpus > 0 || probe.point.contains("gpus"));
  running_.emplace(request.id,
                   Running{probe, limit.tentative, workshop_.cold(probe.point), crowded, needs_gpus});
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

void Lab::take_in(Observation observation) {
  const Running trial = running_.at(observation.id);
  running_.erase(observation.id);
  const Ending ending = observation.ending;
  const bool ran = ending != Ending::cancelled && ending != Ending::lost && ending != Ending::failed;
  const bool denied =
      ran && ending != Ending::unsupported && trial.probe.conditions.traced && !observation.traced;
  if (!ran || denied) ledger_.forget(trial.probe, observation.id);
  if (denied) throw TracingDenied{observation.reason};
  if (ending == Ending::failed) throw Error("a trial could not be run: " + observation.reason);
  if (ending == Ending::lost && ++losses_in_a_row_ > most_losses_per_slot * plan_.settings.jobs) {
    throw Error("trials keep getting lost: " + observation.reason);
  }
  if (workshop_.discard_if_changed(trial.probe.point, observation.seconds)) {
    remark("The workload writes into its environment, which is renewed each time it does.");
  }
  if (!ran) return;

  losses_in_a_row_ = 0;
  StoredTrial stored{.point = trial.probe.point,
                     .conditions = trial.probe.conditions,
                     .crowded = trial.crowded,
                     .tentative = trial.tentative && ending == Ending::timed_out,
                     .fell_back = fell_back_to_cpu(observation),
                     .observation = std::move(observation)};
  if (stored.fell_back && trial.needs_gpus && event_of(stored).kind == Outcome::pass) {
    stored.observation.ending = Ending::unsupported;
    stored.observation.reason = "it was given a GPU, but its framework fell back to the CPU";
  }
  // A first import compiles its modules, which a limit that suits later trials may not leave time for.
  if (trial.cold && (ending == Ending::timed_out || ending == Ending::stalled) &&
      still_importing(stored.observation)) {
    stored.tentative = true;
  }
  keep(std::move(stored));
}

void Lab::keep(StoredTrial trial) {
  mask_observation(trial.observation, equipment_.secrets);
  for (const std::string& text : stand_ins_in(trial.observation)) {
    if (remarks_.insert(text).second) store_.add_remark("stand-in", text);
  }
  Event event = event_of(trial);
  if (event.kind == Outcome::pass && shows_terminated_worker(trial.observation)) {
    remark(
        fmt::format("At {}, passing trials printed a failure handler's trace of a SIGTERM, as when a pool "
                    "ends its workers. That is harmless.",
                    describe(telling_axes(plan_, trial.point))));
  }
  if (event.kind == Outcome::pass) shorten_pass(trial.observation);
  if (event.kind != Outcome::pass) refuse_full_disk();
  trial.tentative = trial.tentative && event.kind == Outcome::hang;
  keep_owner(trial.point, event);
  store_.add_trial(trial);
  ledger_.record(trial, std::move(event));
  latest_ = {trial.point, trial.conditions};
  if (seconds() - saved_at_ >= 1) {
    saved_at_ = seconds();
    store_.save_seconds(saved_at_);
  }
}

// Looked up now, while the environment is sure to be there.
void Lab::keep_owner(const Point& point, const Event& event) {
  if (event.module.empty() || workshop_.state(point) != Workshop::State::ready) return;
  if (!owned_libraries_.insert(event.module).second) return;
  const Environment* environment = workshop_.environment(point);
  const std::optional<std::string> root = environment != nullptr ? environment->root : active_environment();
  std::string owner;
  try {
    if (root) owner = package_owning(*root, event.module);
  } catch (const Error&) {
    // A crash is worth keeping without its owner.
  }
  store_.set_value(owner_key(event), owner);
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

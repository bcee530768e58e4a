// The part of Scheduler that takes in a trial that has ended: checks it, judges it and stores it.
#include <fmt/core.h>

#include "base/error.h"
#include "engine/output_markers.h"
#include "engine/scheduler.h"
#include "env/installed.h"

namespace crashbisect::engine {
namespace {

// A cluster may pre-empt many jobs at once, but trials that never come back at all won't on the next try.
constexpr int most_losses_per_slot = 5;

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

}  // namespace

std::string owner_key(const Event& event) { return "owner of " + event.module; }

void Scheduler::take_in(Observation observation) {
  const Running trial = running_.at(observation.id);
  running_.erase(observation.id);
  const Ending ending = observation.ending;
  const bool ran = ending != Ending::cancelled && ending != Ending::lost && ending != Ending::failed;
  const bool denied =
      ran && ending != Ending::unsupported && trial.spec.conditions.traced && !observation.traced;
  if (!ran || denied) history_.forget(trial.spec, observation.id);
  if (denied) throw TracingDenied{observation.reason};
  if (ending == Ending::failed) throw Error("a trial could not be run: " + observation.reason);
  if (ending == Ending::lost && ++losses_in_a_row_ > most_losses_per_slot * plan_.settings.jobs) {
    throw Error("trials keep getting lost: " + observation.reason);
  }
  edits_.refuse_edit();
  audit_starts(trial.spec.point, std::exchange(observation.pythons, {}));
  if (environments_.discard_if_changed(trial.spec.point, observation.seconds)) {
    remark("The workload writes into its environment, which is renewed each time it does.");
  }
  if (!ran) return;

  losses_in_a_row_ = 0;
  const bool fell_back = fell_back_to_cpu(observation);
  store::StoredTrial stored{.point = trial.spec.point,
                            .conditions = trial.spec.conditions,
                            .crowded = trial.crowded,
                            .tentative = trial.tentative && ending == Ending::timed_out,
                            .fell_back = fell_back,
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

void Scheduler::audit_starts(const Point& point, const std::vector<PythonStart>& starts) {
  if (environments_.state(point) != EnvironmentPool::State::ready ||
      environments_.environment(point) == nullptr)
    return;
  if (const auto note = audit_.check(point, *environments_.environment(point), starts)) remark(*note);
}

void Scheduler::keep(store::StoredTrial trial) {
  mask_observation(trial.observation, services_.secrets);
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
  if (event.kind == Outcome::error && trial.observation.hides_failure()) {
    remark("The command exits 0 even when its last Python fails. Such trials count as errors, not as clean.");
  }
  if (event.kind == Outcome::pass) shorten_pass(trial.observation);
  if (event.kind != Outcome::pass) refuse_full_disk();
  trial.tentative = trial.tentative && event.kind == Outcome::hang;
  keep_owner(trial.point, event);
  store_.add_trial(trial);
  history_.record(trial, std::move(event));
  latest_ = {trial.point, trial.conditions};
  if (seconds() - saved_at_ >= 1) {
    saved_at_ = seconds();
    store_.save_seconds(saved_at_);
  }
}

// Looked up now, while the environment is sure to be there.
void Scheduler::keep_owner(const Point& point, const Event& event) {
  if (event.module.empty() || environments_.state(point) != EnvironmentPool::State::ready) return;
  if (!owned_libraries_.insert(event.module).second) return;
  const env::Environment* environment = environments_.environment(point);
  const std::optional<std::string> root =
      environment != nullptr ? environment->root : env::active_environment();
  std::string owner;
  try {
    if (root) owner = env::package_owning(*root, event.module);
  } catch (const Error&) {
    // A crash is worth keeping without its owner.
  }
  store_.set_value(owner_key(event), owner);
}

}  // namespace crashbisect::engine

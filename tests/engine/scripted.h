// The engine with scripted outcomes: no process, no package, and a clock that trials advance.
#pragma once

#include <algorithm>
#include <csignal>
#include <functional>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "engine/execute_run.h"
#include "plan/planner.h"

namespace crashbisect::engine {

inline Observation passing(double seconds = 1) { return {.seconds = seconds}; }

inline Observation segfault_in(const std::string& function, double seconds = 0.1) {
  return {
      .ending = Ending::signaled,
      .signal = SIGSEGV,
      .seconds = seconds,
      .fault = Fault{.signal = SIGSEGV, .code = "SEGV_MAPERR", .sender = "kernel"},
      .threads = {{.faulting = true, .native_frames = {{.module = "/env/libx.so", .function = function}}}}};
}

inline Observation heap_abort(const std::string& message) {
  return {.ending = Ending::signaled, .signal = SIGABRT, .seconds = 0.1, .errors = message + "\n"};
}

// Every package has the releases 1.0 to 1.15, and an environment's folder is its release of `lib`.
class ScriptedInstaller : public env::Installer {
 public:
  std::vector<env::Release> releases(const std::string&, const EnvironmentSpec&) override { return listed; }
  std::variant<Lock, env::Unbuildable> resolve(const env::ResolveRequest& request) override {
    Lock lock{.python = "3.11.0"};
    for (const auto& [name, version] : request.pins)
      lock.entries.push_back({.name = name, .version = version});
    return lock;
  }
  std::variant<env::Environment, env::Unbuildable> install(const Lock& lock,
                                                           const EnvironmentSpec&) override {
    const LockEntry* lib = lock.find("lib");
    return env::Environment{
        .root = "/env", .python = "/env/bin/python", .variables = {{"LIB", lib ? lib->version : "1.0"}}};
  }
  bool cached(const env::ResolveRequest&) override { return true; }
  bool intact(const env::Environment&) override { return true; }
  std::vector<std::string> take_notes() override { return {}; }

  std::vector<env::Release> listed = [] {
    std::vector<env::Release> all;
    for (int minor = 0; minor < 16; ++minor) all.push_back({"1." + std::to_string(minor)});
    return all;
  }();
};

// What a trial of release 1.MINOR does, given all the time it wants.
using Script = std::function<Observation(int minor, const Launch&)>;

class ScriptedExecutor : public trial::Executor, public Clock {
 public:
  void submit(const Launch& request) override {
    Observation seen =
        script(static_cast<int>(*parse_integer(request.variables.at("LIB").substr(2))), request);
    if (request.timeout > 0 && seen.seconds > request.timeout)
      seen = {.ending = Ending::timed_out, .seconds = request.timeout};
    seen.id = request.id;
    seen.traced = request.trace && can_trace;
    ending_.emplace(now_ + seen.seconds, seen);
    requests.push_back(request);
  }
  void cancel(std::int64_t id) override {
    std::erase_if(ending_, [&](const auto& entry) { return entry.second.id == id; });
    ending_.emplace(now_, Observation{.id = id, .ending = Ending::cancelled});
  }
  std::vector<Observation> poll(double) override {
    if (ending_.empty()) return {};
    auto first = ending_.extract(ending_.begin());
    now_ = first.key();
    return {std::move(first.mapped())};
  }
  [[nodiscard]] double now() const override { return now_; }

  Script script;
  bool can_trace = true;
  std::vector<Launch> requests;

 private:
  std::multimap<double, Observation> ending_;
  double now_ = 0;
};

struct Bench {
  explicit Bench(Mode mode = Mode::bisect) {
    plan.settings.mode = mode;
    plan.recipe.workload.code = "pass";
    plan.recipe.good = {{"lib", "1.0"}};
    plan.recipe.bad = {{"lib", "1.15"}};
  }

  void draw_up() { plan::complete_plan(plan, {}, installer); }

  // A second call resumes.
  Summary run(Script script) {
    executor.script = std::move(script);
    if (!store) {
      draw_up();
      store.emplace(store::RunStore::create(results.path(), plan, {}));
      invariant(store->claim(), "a new run is free");
    }
    ProgressListener silent;
    return execute_run(plan, *store, {installer, executor, executor, silent, SecretMask()});
  }

  bool chance(double rate) { return std::bernoulli_distribution(rate)(random); }

  Plan plan{.id = "run", .settings = {.jobs = 2}, .machine = {.cores = 2}};
  ScriptedInstaller installer;
  ScriptedExecutor executor;
  TempDir results;
  std::optional<store::RunStore> store;
  std::mt19937 random{1};
};

}  // namespace crashbisect::engine

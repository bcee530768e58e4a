// The one loop: a strategy asks, environments are built, trials run, and each is judged and stored.
#pragma once

#include <functional>
#include <set>

#include "base/clock.h"
#include "engine/environment_audit.h"
#include "engine/environment_pool.h"
#include "engine/history/target_rule.h"
#include "engine/progress.h"
#include "plan/workload_files.h"
#include "trial/executor/executor.h"

namespace crashbisect::engine {

// What a strategy wants, given the trials so far.
struct TrialBatch {
  bool done = false;
  std::vector<TrialSpec> trials{};  // to start now
  std::vector<Point> likely{};      // worth building ahead
  std::vector<Belief> posterior{};
  double trials_left = 0;
};

// `slots` is how many trials may start now.
using Strategy = std::function<TrialBatch(int slots)>;

// The world outside, which tests replace.
struct Services {
  env::Installer& installer;
  trial::Executor& executor;
  const Clock& clock;
  ProgressListener& listener;
  const SecretMask& secrets;
};

// Trials turned out not to be traceable where they run, so the run must go on under other conditions.
struct TracingDenied {
  std::string reason;
};

// Where the store keeps the package that owns an event's faulting library.
std::string owner_key(const Event& event);

class Scheduler {
 public:
  // Reads back the trials that `store` has.
  Scheduler(const Plan& plan, store::RunStore& store, Services services);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const TrialHistory& history() const { return history_; }
  store::RunStore& store() { return store_; }
  EnvironmentPool& environments() { return environments_; }
  env::Installer& installer() const { return services_.installer; }
  // Those of the plan.
  [[nodiscard]] Conditions conditions() const;
  // Time spent on the run, before a resume too.
  [[nodiscard]] double seconds() const;
  // The share of the budget that is used up; 0 without a budget.
  [[nodiscard]] double budget_used() const;
  [[nodiscard]] bool closed() const { return closed_; }
  // How many of the trials asked for at this spec have not been counted yet.
  [[nodiscard]] int outstanding(const TrialSpec& spec) const;
  // The trials that wait for a build.
  [[nodiscard]] const std::set<TrialSpec>& awaited() const { return awaited_; }

  // Serves `strategy`, `width` trials at a time, until it is done (true) or the budget is spent (false).
  // The strategy's last call has seen every finished trial. `rule` says what progress shows as a hit.
  bool pursue(const std::string& stage, const TargetRule& rule, int width, const Strategy& strategy);
  // Ends all work. From here on pursue only asks its strategy once.
  void close();
  // Shows a sentence now, and keeps it for the report.
  void remark(const std::string& text);

 private:
  struct Running {
    TrialSpec spec;
    bool tentative;
    bool cold;
    bool crowded;
    bool needs_gpus;
    std::shared_ptr<void> hold;  // its environment stays, even if another trial spoils it meanwhile
    bool cancelled = false;
  };

  [[nodiscard]] int free_slots(int width) const;
  bool serve(const TrialBatch& batch, int width);
  void submit(const TrialSpec& spec);
  void start_build(const Point& point);
  bool wind_down();
  void wait();
  void take_in(Observation observation);
  void audit_starts(const Point& point, const std::vector<PythonStart>& starts);
  void keep(store::StoredTrial trial);
  void keep_owner(const Point& point, const Event& event);
  void show_progress(const std::string& stage, const TargetRule& rule, int width, const TrialBatch& batch);

  const Plan& plan_;
  store::RunStore& store_;
  Services services_;
  TrialHistory history_;
  EnvironmentPool environments_;
  StartAudit audit_;
  plan::EditWatch edits_;
  std::map<std::int64_t, Running> running_;
  std::set<TrialSpec> awaited_;
  std::set<std::string> remarks_;
  std::set<std::string> owned_libraries_;
  std::optional<TrialSpec> latest_;
  const double started_;
  const double earlier_seconds_;
  double shown_at_ = 0;
  double saved_at_ = 0;
  int losses_in_a_row_ = 0;
  bool closed_ = false;
};

}  // namespace crashbisect::engine

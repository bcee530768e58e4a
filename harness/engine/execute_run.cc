#include "engine/execute_run.h"

#include <fmt/core.h>

#include "base/error.h"
#include "engine/stages/bisect.h"
#include "engine/stages/matrix.h"
#include "engine/summary.h"

namespace crashbisect::engine {
namespace {

Conclusion follow_plan(Scheduler& scheduler) {
  if (scheduler.plan().settings.mode == Mode::bisect) return bisect(scheduler);
  const TargetRule rule = target_rule_for(scheduler.plan(), {}, std::nullopt, std::nullopt);
  return {.complete = run_matrix(scheduler, rule), .rules = {rule}, .conditions = scheduler.conditions()};
}

Summary summary_so_far(Scheduler& scheduler) {
  scheduler.close();
  const Conclusion conclusion = follow_plan(scheduler);
  Summary summary = summarize(scheduler, conclusion);
  if (conclusion.complete) summary.state = RunState::finished;
  return summary;
}

void keep_summary(store::RunStore& store, const Summary& summary) {
  store.save_seconds(summary.seconds);
  store.save_summary(summary);
}

void stop_tracing(Plan& plan, Scheduler& scheduler, const std::string& reason) {
  scheduler.remark(fmt::format("Trials run untraced, without native stacks: {}.", reason));
  plan.settings.trace = false;
  Plan stored = scheduler.store().plan();
  stored.settings.trace = false;
  scheduler.store().save_plan(stored);
}

}  // namespace

Summary execute_run(Plan plan, store::RunStore& store, const Services& services) {
  store.save_summary(std::nullopt);
  Scheduler scheduler(plan, store, services);
  for (;;) {
    try {
      Summary summary = summarize(scheduler, follow_plan(scheduler));
      summary.state = RunState::finished;
      keep_summary(store, summary);
      return summary;
    } catch (const TracingDenied& denial) {
      if (plan.settings.trace) stop_tracing(plan, scheduler, denial.reason);
    } catch (const std::runtime_error&) {
      try {
        keep_summary(store, summary_so_far(scheduler));
      } catch (const std::runtime_error&) {
        // The first failure is the one to report, and `report` can work the summary out again.
      }
      throw;
    }
  }
}

Summary summarize_stored_run(store::RunStore& store, const Services& services) {
  const Plan plan = store.plan();
  Scheduler scheduler(plan, store, services);
  return summary_so_far(scheduler);
}

}  // namespace crashbisect::engine

#include "engine/execute_run.h"

#include <fmt/core.h>

#include "base/error.h"
#include "engine/stages/bisect.h"
#include "engine/stages/matrix.h"
#include "engine/summary.h"

namespace crashbisect {
namespace {

Conclusion follow_plan(Lab& lab) {
  if (lab.plan().settings.mode == Mode::bisect) return bisect(lab);
  const Aim aim = aim_at(lab.plan(), {}, std::nullopt, std::nullopt);
  return {.complete = run_matrix(lab, aim), .aims = {aim}, .conditions = lab.conditions()};
}

Summary summary_so_far(Lab& lab) {
  lab.close();
  const Conclusion conclusion = follow_plan(lab);
  Summary summary = summarize(lab, conclusion);
  if (conclusion.complete) summary.state = RunState::finished;
  return summary;
}

void keep_summary(RunStore& store, const Summary& summary) {
  store.save_seconds(summary.seconds);
  store.save_summary(summary);
}

void stop_tracing(Plan& plan, Lab& lab, const std::string& reason) {
  lab.remark(fmt::format("Trials run untraced, without native stacks: {}.", reason));
  plan.settings.trace = false;
  Plan stored = lab.store().plan();
  stored.settings.trace = false;
  lab.store().save_plan(stored);
}

}  // namespace

Summary conduct(Plan plan, RunStore& store, const Equipment& equipment) {
  store.save_summary(std::nullopt);
  Lab lab(plan, store, equipment);
  for (;;) {
    try {
      Summary summary = summarize(lab, follow_plan(lab));
      summary.state = RunState::finished;
      keep_summary(store, summary);
      return summary;
    } catch (const TracingDenied& denial) {
      if (plan.settings.trace) stop_tracing(plan, lab, denial.reason);
    } catch (const std::runtime_error&) {
      try {
        keep_summary(store, summary_so_far(lab));
      } catch (const std::runtime_error&) {
        // The first failure is the one to report, and `report` can work the summary out again.
      }
      throw;
    }
  }
}

Summary review(RunStore& store, const Equipment& equipment) {
  const Plan plan = store.plan();
  Lab lab(plan, store, equipment);
  return summary_so_far(lab);
}

}  // namespace crashbisect

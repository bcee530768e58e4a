#include "cli/explain.h"

#include <memory>
#include <utility>

#include "cli/command.h"
#include "cli/follow_up.h"
#include "cli/result.h"

namespace crashbisect::cli {
namespace {

struct ExplainFlags {
  SharedFlags shared;
  std::string trials;
};

int explain_run(const ExplainFlags& flags) {
  const int trials = flags.trials.empty() ? 0 : read_count("--trials", flags.trials, most_trials);
  SecretMask secrets;
  Plan plan = plan_follow_up(flags.shared, Mode::explain, secrets);
  plan.settings.trials = trials;
  plan.settings.budget_trials = 0;
  const fs::path results = results_folder(flags.shared.results);
  const RunRecord record = execute(std::move(plan), results, secrets);
  return print_result(record, flags.shared.json ? ResultForm::json : ResultForm::text,
                      results / record.plan.id);
}

}  // namespace

RunRecord run_explain(Plan plan, const fs::path& results, const SecretMask& secrets) {
  plan.settings.trials = 0;
  return execute(std::move(plan), results, secrets);
}

Command explain_command() {
  const auto flags = std::make_shared<ExplainFlags>();
  std::vector<Option> options = with_shared_options(
      flags->shared, {{"--trials", "N", "Trials at the bad point (as many as it takes, for about a minute)",
                       &flags->trials}});
  options.front().value_name = "RUN";
  options.front().help = "A run that crashed (the latest), or a recipe";
  std::erase_if(options, [](const Option& option) {
    return option.names == "--dry-run" || option.names == "--preload";
  });
  return {.name = "explain",
          .summary = "Say which code corrupted the heap, or who holds the lock in a hang",
          .examples =
              "  crashbisect explain\n"
              "  crashbisect explain -- python repro.py\n"
              "  crashbisect explain --timeout 10s -- python hangs.py",
          .options = std::move(options),
          .after_dashes = &flags->shared.recipe.command,
          .run = [flags] { return explain_run(*flags); }};
}

int explain_exit_code(const Summary& summary) {
  const std::optional<Explanation>& explanation = summary.findings.explanation;
  if (!explanation || explanation->unwatched) return exit_code::nothing_learnt;
  return explanation->kind != FaultKind::none ? exit_code::ok : exit_code::negative;
}

}  // namespace crashbisect::cli

#include <fmt/format.h>

#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/session.h"
#include "recipe/load.h"
#include "report/report.h"
#include "store/results.h"

namespace crashbisect::cli {
namespace {

struct ListFlags {
  std::string results;
  bool json = false;
};

struct ListedRun {
  std::string id{};
  std::string command{};
  std::string recipe{};
  std::string state{};
  int trials = 0;
  std::string finding{};
};

ListedRun look_at_run(const fs::path& results, const std::string& id) {
  try {
    const store::RunStore store = store::RunStore::open(results / id);
    const Plan plan = store.plan();
    const std::optional<Summary> summary = store.summary();
    const bool finished = summary && summary->state == RunState::finished;
    return {.id = id,
            .command = name_of_value(plan.settings.mode),
            .recipe = plan.recipe.name,
            .state = finished                    ? "finished"
                     : store.claimed_elsewhere() ? "running"
                                                 : "interrupted",
            .trials = store.trial_count(),
            .finding = finished ? report::finding_title({plan, *summary}) : ""};
  } catch (const Error& error) {
    return {.id = id, .state = "unreadable", .finding = error.what()};
  }
}

void print_runs_as_json(const std::vector<ListedRun>& runs) {
  nlohmann::json json{
      {"format", 1}, {"recipes", recipe::shipped_recipe_names()}, {"runs", nlohmann::json::array()}};
  for (const ListedRun& run : runs) {
    json["runs"].push_back({{"run", run.id},
                            {"command", run.command},
                            {"recipe", run.recipe},
                            {"state", run.state},
                            {"trials", run.trials},
                            {"finding", run.finding}});
  }
  fmt::print("{}\n", json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

int list_runs(const ListFlags& flags) {
  const fs::path results = results_folder(flags.results);
  std::vector<ListedRun> runs;
  for (const std::string& id : store::run_ids(results)) runs.push_back(look_at_run(results, id));
  if (flags.json) {
    print_runs_as_json(runs);
    return exit_code::ok;
  }
  std::string text =
      runs.empty() ? "No runs in " + results.string() + ".\n" : "Runs in " + results.string() + ":\n";
  size_t widest = 0;
  for (const ListedRun& run : runs) widest = std::max(widest, run.recipe.size());
  for (const ListedRun& run : runs) {
    text += fmt::format("  {}  {:<6}  {:<{}}  {:>12}  {}\n", run.id, run.command, run.recipe, widest,
                        count_of(run.trials, "trial"), run.finding.empty() ? run.state : run.finding);
  }
  fmt::print("{}\nShipped recipes:\n  {}\n", printable(text), join(recipe::shipped_recipe_names(), "\n  "));
  return exit_code::ok;
}

}  // namespace

Command list_command() {
  const auto flags = std::make_shared<ListFlags>();
  return {.name = "list",
          .summary = "List the stored runs and the shipped recipes",
          .examples = "  crashbisect list\n  crashbisect list --results /shared/results --json",
          .options = {{"--results", "DIR", "Where runs are kept (crashbisect-results)", &flags->results},
                      {"--json", "", "Print the list as JSON", &flags->json}},
          .run = [flags] { return list_runs(*flags); }};
}

}  // namespace crashbisect::cli

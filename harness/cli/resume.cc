#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/diagnosis.h"
#include "cli/result.h"
#include "cli/session.h"
#include "cli/shared_flags.h"
#include "store/results.h"

namespace crashbisect::cli {
namespace {

struct ResumeFlags {
  std::string run;
  std::string results;
  std::string budget;
  std::string confidence;
  std::string exclude_rate;
  std::string trials;
  ProtectionFlags protection;
  bool json = false;
};

void raise_settings(store::RunStore& store, const ResumeFlags& flags) {
  Plan plan = store.plan();
  Settings& settings = plan.settings;
  if (settings.mode == Mode::run && !(flags.budget + flags.confidence + flags.exclude_rate).empty()) {
    throw UserError(fmt::format(
        "{} is a run, not a bisect: it takes --trials, not --budget, --confidence or --exclude-rate",
        plan.id));
  }
  if (settings.mode == Mode::bisect && !flags.trials.empty()) {
    throw UserError(fmt::format("{} is a bisect: it takes --budget, not --trials", plan.id));
  }
  if (!flags.trials.empty()) settings.trials = read_count("--trials", flags.trials, most_trials);
  if (!flags.confidence.empty()) settings.confidence = read_confidence(flags.confidence);
  if (!flags.exclude_rate.empty()) settings.exclude_rate = read_rate("--exclude-rate", flags.exclude_rate);
  if (!flags.budget.empty()) {
    read_budget(flags.budget, settings);
    if (settings.budget_trials > 0) settings.budget_trials += store.trial_count();
    if (settings.budget_seconds > 0) settings.budget_seconds += store.seconds();
  }
  store.save_plan(plan);
}

// The steps of a diagnosis are runs of their own, and any of them may be the one that goes on.
void change_protection(const fs::path& folder, const ProtectionFlags& flags) {
  if (!flags.in_place && !flags.network && flags.keep_writes.empty() && flags.write_limit.empty()) return;
  const std::string diagnosis = store::RunStore::open(folder).plan().diagnosis.run;
  for (const std::string& id : store::run_ids(folder.parent_path())) {
    if (id != folder.filename() && (diagnosis.empty() || id < diagnosis)) continue;
    store::RunStore store = store::RunStore::open(folder.parent_path() / id);
    Plan plan = store.plan();
    if (id != folder.filename() && plan.diagnosis.run != diagnosis) continue;
    plan.settings.protection = with_protection_flags(plan.settings.protection, flags);
    store.save_plan(plan);
  }
}

int resume_with(const ResumeFlags& flags) {
  const fs::path folder = store::find_run(results_folder(flags.results), flags.run);
  const ResultForm form = flags.json ? ResultForm::json : ResultForm::text;
  change_protection(folder, flags.protection);
  store::RunStore store = store::RunStore::open(folder);
  if (const std::string first = store.plan().diagnosis.run;
      !first.empty() && (flags.confidence + flags.exclude_rate + flags.trials).empty() &&
      !parse_number(flags.budget)) {
    Settings more;
    if (!flags.budget.empty()) read_budget(flags.budget, more);
    return resume_diagnosis(folder.parent_path(), first, form, more.budget_seconds);
  }
  const bool wants_more = !(flags.budget + flags.confidence + flags.exclude_rate + flags.trials).empty();
  if (const auto summary = store.summary(); summary && summary->state == RunState::finished && !wants_more) {
    return print_result(store.plan().earlier.run.empty()
                            ? load_record(folder.parent_path(), folder.filename())
                            : RunRecord{store.plan(), *summary, store.files()},
                        form, folder);
  }
  if (!store.claim())
    throw UserError(fmt::format("run {} is still going on in another process", store.plan().id));
  if (wants_more) raise_settings(store, flags);
  RunRecord record = resume_run(store);
  add_suspect_commits(record, folder.parent_path());
  return print_result(record, form, folder);
}

}  // namespace

Command resume_command() {
  const auto flags = std::make_shared<ResumeFlags>();
  std::vector<Option> options{
      {"run", "RUN", "A run's id or folder (the latest)", &flags->run},
      {"--budget", "TRIALS|TIME", "Allow this much more than was used", &flags->budget},
      {"--confidence", "P", "How sure the answer must now be", &flags->confidence},
      {"--exclude-rate", "P", "Try the good side of the edge until it excludes this rate",
       &flags->exclude_rate},
      {"--trials", "N", "Of a run: the trials that each point should have in all", &flags->trials},
      {"--results", "DIR", "Where runs are kept (crashbisect-results)", &flags->results},
      {"--json", "", "Print the result as JSON", &flags->json}};
  std::ranges::move(protection_options(flags->protection), std::back_inserter(options));
  return {.name = "resume",
          .summary = "Go on with a run after an interruption, or with more budget or confidence",
          .examples =
              "  crashbisect resume\n"
              "  crashbisect resume 20240501-120000-3fa2 --budget 2h --confidence 0.999",
          .options = std::move(options),
          .run = [flags] { return resume_with(*flags); }};
}

}  // namespace crashbisect::cli

#include "cli/session.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "cli/progress_display.h"
#include "engine/execute_run.h"
#include "engine/stages/amplify.h"
#include "env/history.h"
#include "plan/masking.h"
#include "plan/workload_files.h"
#include "report/report.h"
#include "store/results.h"
#include "trial/machine.h"

namespace crashbisect {
namespace {

std::vector<std::string> own_command_line() {
  std::vector<std::string> words = split(read_file("/proc/self/cmdline"), '\0');
  words.pop_back();
  words.front() = "crashbisect";
  return words;
}

bool reruns_in_place(const Workload& workload) {
  return workload.wrapped && workload.reset.empty() &&
         std::ranges::none_of(workload.command,
                              [](const std::string& word) { return contains(word, "{trial_dir}"); });
}

std::string resume_hint(const RunStore& store) {
  const fs::path results = store.folder().parent_path();
  const std::string flag =
      results == default_results_folder() ? "" : " --results " + shell_quote(results.string());
  return fmt::format("To go on: crashbisect resume {}{}", store.folder().filename().string(), flag);
}

std::unique_ptr<Executor> executor_for(const Plan& plan, const RunStore& store) {
  const Settings& settings = plan.settings;
  const ExecutorOptions options{.jobs = may_widen(plan) ? 2 * settings.jobs : settings.jobs,
                                .share_gpus = settings.share_gpus,
                                .worker_program = own_program(),
                                .spool = fs::absolute(store.folder() / "spool"),
                                .slurm = settings.slurm};
  return settings.executor == ExecutorKind::slurm ? make_slurm_executor(options)
                                                  : make_local_executor(options);
}

RunRecord run_and_report(const Plan& plan, RunStore& store, const WorkloadFiles& files,
                         const SecretMask& secrets) {
  // Trials copy the script from here, so that an edit during the run changes nothing.
  const fs::path snapshot = store.folder() / snapshot_folder;
  const std::string script = script_name(plan.recipe.workload);
  ProgressDisplay display;
  RunRecord record;
  try {
    if (!script.empty()) write_file(snapshot / script, files.contents.at(script));
    const std::unique_ptr<Installer> installer = make_installer(installer_options(plan));
    const std::unique_ptr<Executor> executor = executor_for(plan, store);
    const Clock clock;
    record.summary = execute_run(plan, store, {*installer, *executor, clock, display, secrets});
  } catch (const std::runtime_error& error) {
    remove_tree(snapshot);
    // A mistake in the job or the call would only be met again.
    if (dynamic_cast<const UserError*>(&error) == nullptr) display.notice(resume_hint(store));
    throw;
  }
  remove_tree(snapshot);
  record.plan = store.plan();
  record.files = store.files();
  write_file(store.folder() / "report.md", render_report(record, ReportFormat::markdown));
  write_file(store.folder() / "report.html", render_report(record, ReportFormat::html));
  return record;
}

}  // namespace

fs::path results_folder(const std::string& flag) {
  return flag.empty() ? default_results_folder() : fs::path(flag);
}

Plan make_plan(Recipe recipe, Settings settings, const EndSources& ends, SecretMask& secrets) {
  settings.cache =
      fs::absolute(settings.cache.empty() ? default_cache_folder() : settings.cache).lexically_normal();
  Plan plan{.id = new_run_id(),
            .created = utc_now(),
            .tool_version = CRASHBISECT_VERSION,
            .command_line = own_command_line(),
            .recipe = std::move(recipe),
            .settings = std::move(settings),
            .machine = describe_machine()};
  secrets = secrets_of(plan);
  mask_axis_values(plan.recipe, secrets);
  complete_plan(plan, ends, *make_installer(installer_options(plan)));
  if (const std::string& cwd = plan.recipe.workload.cwd; !cwd.empty()) {
    plan.checkout = describe_checkout(cwd).value_or(Checkout{});
  }
  return plan;
}

RunRecord execute(const Recipe& recipe, const Settings& settings, const fs::path& results,
                  const EndSources& ends) {
  SecretMask secrets;
  Plan plan = make_plan(recipe, settings, ends, secrets);
  const WorkloadFiles files = read_workload_files(plan.recipe.workload);
  plan.workload_hashes = files.hashes;
  std::map<std::string, std::string> shareable = files.contents;
  for (auto& [name, content] : shareable) content = secrets.mask(content);

  RunStore store = RunStore::create(results, masked_plan(plan, secrets), shareable);
  if (!store.claim()) throw Error(fmt::format("another process has taken run {}", plan.id));
  ProgressDisplay display;
  display.notice(fmt::format("Run {} of {}, {} at a time.", plan.id, plan.recipe.name,
                             count_of(plan.settings.jobs, "trial")));
  for (const std::string& note : plan.notes) display.notice(secrets.mask(note));
  if (reruns_in_place(plan.recipe.workload)) {
    display.notice(
        "The command will be rerun, and perhaps killed, in place. If it writes files, point it at "
        "{trial_dir} or give --reset.");
  }
  return run_and_report(plan, store, files, secrets);
}

RunRecord resume_run(RunStore& store) {
  const Plan stored = store.plan();
  const Plan plan = unmasked_plan(stored, secrets_of(stored));
  const WorkloadFiles files = read_workload_files(plan.recipe.workload);
  refuse_edited_workload(plan, files);
  return run_and_report(plan, store, files, secrets_of(plan));
}

RunRecord load_record(const fs::path& results, const std::string& run) {
  RunStore store = RunStore::open(find_run(results, run));
  RunRecord record{.plan = store.plan(), .files = store.files()};
  if (std::optional<Summary> summary = store.summary()) {
    record.summary = std::move(*summary);
    return record;
  }
  const std::unique_ptr<Installer> installer = make_installer(installer_options(record.plan));
  const std::unique_ptr<Executor> executor = make_local_executor({.worker_program = own_program()});
  const Clock clock;
  ProgressListener silent;
  record.summary = summarize_stored_run(store, {*installer, *executor, clock, silent, SecretMask()});
  return record;
}

}  // namespace crashbisect

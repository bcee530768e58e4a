#include "cli/session.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/removal_on_death.h"
#include "base/text.h"
#include "cli/progress_display.h"
#include "crash/signature.h"
#include "engine/execute_run.h"
#include "engine/launch.h"
#include "engine/stages/amplifiers.h"
#include "env/history.h"
#include "plan/masking.h"
#include "plan/workload_files.h"
#include "report/report.h"
#include "report/view/notes.h"
#include "store/results.h"
#include "trial/machine.h"

namespace crashbisect::cli {
namespace {

std::string resume_hint(const store::RunStore& store) {
  const fs::path results = store.folder().parent_path();
  const std::string flag =
      results == store::default_results_folder() ? "" : " --results " + shell_quote(results.string());
  return fmt::format("To go on: crashbisect resume {}{}", store.folder().filename().string(), flag);
}

std::unique_ptr<trial::Executor> executor_for(const Plan& plan, const store::RunStore& store) {
  const Settings& settings = plan.settings;
  const trial::ExecutorOptions options{.jobs = engine::may_widen(plan) ? 2 * settings.jobs : settings.jobs,
                                       .share_gpus = settings.share_gpus,
                                       .worker_program = own_program(),
                                       .spool = fs::absolute(store.folder() / "spool"),
                                       .slurm = settings.slurm};
  return settings.executor == ExecutorKind::slurm ? trial::make_slurm_executor(options)
                                                  : trial::make_local_executor(options);
}

void merge_findings(Findings& all, const Findings& more) {
  if (more.explanation) all.explanation = more.explanation;
  if (more.suspects) all.suspects = more.suspects;
  if (more.reduction) all.reduction = more.reduction;
  if (more.verdict) all.verdict = more.verdict;
}

RunRecord with_later_findings(RunRecord record, const store::RunStore& store) {
  merge_findings(record.summary.findings, store.saved_value<Findings>("findings").value_or(Findings{}));
  return record;
}

void write_reports(const fs::path& folder, const RunRecord& record) {
  write_file(folder / "report.md", report::render_report(record, report::ReportFormat::markdown));
  write_file(folder / "report.html", report::render_report(record, report::ReportFormat::html));
}

// Rethrows the exception that is being handled. A tool's words in its message may quote the job's sources.
[[noreturn]] void rethrow_masked(const SecretMask& secrets) {
  try {
    throw;
  } catch (const engine::UnsafeToRerun& error) {
    throw engine::UnsafeToRerun(secrets.mask(error.what()));
  } catch (const UserError& error) {
    throw UserError(secrets.mask(error.what()));
  } catch (const Error& error) {
    throw Error(secrets.mask(error.what()));
  }
}

// New trials are judged after masking, so the crash that they must match is signed after masking too.
void mask_target(std::vector<Event>& target, const Redactor& redactor) {
  target = redactor.redacted(std::move(target));
  for (Event& event : target) {
    if (event.kind != Outcome::hang && !masked_names(event.message).empty()) crash::sign_event(event);
  }
}

RunRecord run_and_report(const Plan& plan, store::RunStore& store, const plan::WorkloadFiles& files) {
  const Redactor& redactor = store.redactor();
  const SecretMask& secrets = redactor.secrets();
  // Trials copy the script from here, so that an edit during the run changes nothing.
  const fs::path snapshot = store.folder() / engine::snapshot_folder;
  const std::string script = script_name(plan.recipe.workload);
  ProgressDisplay display;
  if (const FindingsHandler handler = findings_handler(plan))
    display.on_findings = [handler, &redactor](const Findings& findings) {
      handler(redactor.redacted(findings));
    };
  RunRecord record;
  try {
    // Trials need the script with its secrets, so the copy is private and doesn't outlive us.
    std::optional<RemovalOnDeath> removal;
    if (!script.empty()) {
      const std::string& text = files.contents.at(script);
      if (secrets.mask(text) != text) removal.emplace(std::vector{snapshot});
      make_folders(snapshot);
      fs::permissions(snapshot, fs::perms::owner_all);
      write_file(snapshot / script, text);
    }
    const std::unique_ptr<env::Installer> installer = env::make_installer(engine::installer_options(plan));
    const std::unique_ptr<trial::Executor> executor = executor_for(plan, store);
    const Clock clock;
    static const auto precautions = std::make_shared<engine::Precautions>();
    record.summary =
        engine::execute_run(plan, store, {*installer, *executor, clock, display, secrets, precautions});
  } catch (const std::runtime_error& error) {
    remove_tree(snapshot);
    // A mistake in the job or the call would only be met again.
    if (dynamic_cast<const UserError*>(&error) == nullptr) display.say(resume_hint(store));
    rethrow_masked(secrets);
  }
  remove_tree(snapshot);
  record.plan = store.plan();
  record.files = store.files();
  write_reports(store.folder(), with_later_findings(record, store));
  if (!plan.earlier.run.empty())
    add_findings(store.folder().parent_path() / plan.earlier.run, record.summary.findings);
  return record;
}

}  // namespace

std::vector<std::string> own_command_line() {
  std::vector<std::string> words = split(read_file("/proc/self/cmdline"), '\0');
  words.pop_back();
  words.front() = "crashbisect";
  return words;
}

fs::path results_folder(const std::string& flag) {
  return flag.empty() ? store::default_results_folder() : fs::path(flag);
}

Plan make_plan(Recipe recipe, Settings settings, const plan::EndSources& ends, SecretMask& secrets) {
  settings.cache =
      fs::absolute(settings.cache.empty() ? env::default_cache_folder() : settings.cache).lexically_normal();
  Plan plan{.id = store::new_run_id(),
            .created = utc_now(),
            .tool_version = CRASHBISECT_VERSION,
            .command_line = own_command_line(),
            .recipe = std::move(recipe),
            .settings = std::move(settings),
            .machine = trial::describe_machine()};
  secrets = plan::secrets_of(plan);
  plan.recipe = Redactor(secrets).with_masked_settings(std::move(plan.recipe));
  plan::complete_plan(plan, ends, *env::make_installer(engine::installer_options(plan)));
  if (const std::string& cwd = plan.recipe.workload.cwd; !cwd.empty()) {
    plan.checkout = env::describe_checkout(cwd).value_or(Checkout{});
  }
  return plan;
}

RunRecord execute(const Recipe& recipe, const Settings& settings, const fs::path& results,
                  const plan::EndSources& ends) {
  SecretMask secrets;
  Plan plan = make_plan(recipe, settings, ends, secrets);
  return execute(std::move(plan), results, secrets);
}

RunRecord execute(Plan plan, const fs::path& results, const SecretMask& secrets) {
  const plan::WorkloadFiles files = plan::read_workload_files(plan.recipe.workload);
  plan.workload_hashes = files.hashes;
  mask_target(plan.earlier.target, Redactor(secrets));

  store::RunStore store = store::RunStore::create(results, plan, files.contents, secrets);
  if (!store.claim()) throw Error(fmt::format("another process has taken run {}", plan.id));
  if (!plan.earlier.run.empty()) {
    for (const auto& [axes, lock] : store::RunStore::open(results / plan.earlier.run).locks())
      store.save_lock(axes, lock);
  }

  ProgressDisplay display;
  display.say(fmt::format("Run {} of {}, {} at a time.", plan.id, plan.recipe.name,
                          count_of(plan.settings.jobs, "trial")));
  for (const std::string& note : report::sentences_of(plan.notes)) display.say(secrets.mask(note));
  return run_and_report(plan, store, files);
}

RunRecord resume_run(store::RunStore& store) {
  Plan plan = store.redactor().restored(store.plan());
  const plan::WorkloadFiles files = plan::read_workload_files(plan.recipe.workload);
  plan::refuse_edited_workload(plan, files);
  for (auto& [name, content] : plan.settings.reduce.files) {
    if (files.contents.contains(name)) content = files.contents.at(name);
  }
  mask_target(plan.earlier.target, store.redactor());
  return run_and_report(plan, store, files);
}

RunRecord load_record(const fs::path& results, const std::string& run) {
  store::RunStore store = store::RunStore::open(store::find_run(results, run));
  RunRecord record{.plan = store.plan(), .files = store.files()};
  if (!record.plan.earlier.run.empty())
    return load_record(store.folder().parent_path(), record.plan.earlier.run);
  if (std::optional<Summary> summary = store.summary()) {
    record.summary = std::move(*summary);
    return with_later_findings(record, store);
  }
  const std::unique_ptr<env::Installer> installer =
      env::make_installer(engine::installer_options(record.plan));
  const std::unique_ptr<trial::Executor> executor =
      trial::make_local_executor({.worker_program = own_program()});
  const Clock clock;
  engine::ProgressListener silent;
  record.summary = engine::summarize_stored_run(store, {*installer, *executor, clock, silent, SecretMask()});
  return with_later_findings(record, store);
}

void add_findings(const fs::path& run_folder, const Findings& findings) {
  store::RunStore store = store::RunStore::open(run_folder);
  Findings all = store.saved_value<Findings>("findings").value_or(Findings{});
  merge_findings(all, findings);
  store.save_value("findings", all);
  write_reports(run_folder, load_record(run_folder.parent_path(), run_folder.filename()));
}

RunRecord finish_run(store::RunStore& store, double more_seconds) {
  Plan plan = store.plan();
  const std::optional<Summary> summary = store.summary();
  const bool gets_more = more_seconds > plan.settings.budget_seconds && plan.settings.budget_seconds > 0;
  if (summary && summary->state == RunState::finished && !(summary->budget_spent && gets_more))
    return {plan, *summary, store.files()};
  if (!store.claim()) throw UserError(fmt::format("run {} is still going on in another process", plan.id));
  if (gets_more) plan.settings.budget_seconds = more_seconds;
  store.save_plan(plan);
  return resume_run(store);
}

}  // namespace crashbisect::cli

#include "cli/reduce.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/follow_up.h"
#include "cli/result.h"
#include "model/launch.h"
#include "plan/workload_files.h"
#include "report/view/reduction.h"

namespace crashbisect::cli {
namespace {

struct ReduceFlags {
  SharedFlags shared;
  std::string output;
  std::string budget;
  bool no_isolation = false;
  bool overwrite = false;
};

std::vector<std::string> whole_command(const Workload& workload) {
  std::vector<std::string> command = workload.command;
  if (!workload.module.empty()) command = {"python", "-m", workload.module};
  if (command.empty()) {
    const bool in_place = !workload.cwd.empty() && !workload.script.empty();
    command = {"python", in_place ? workload.script : "{trial_dir}/" + script_name(workload)};
  }
  command.insert(command.end(), workload.args.begin(), workload.args.end());
  return command;
}

bool runs_pytest(const std::vector<std::string>& command) {
  const auto program = std::ranges::find_if(command, [](const fs::path& word) {
    return word.filename() == "pytest" || word.filename() == "py.test" || word.extension() == ".py";
  });
  return program != command.end() && !program->ends_with(".py");
}

// Sets `script` and `folder` if the job has a file of this name.
bool locate_script(const std::string& word, const Workload& workload, bool is_private,
                   ReduceSettings& settings) {
  const std::string name = fs::path(replace_all(word, "{trial_dir}/", "")).lexically_normal();
  if (settings.files.contains(name) && (workload.cwd.empty() || word.starts_with("{trial_dir}"))) {
    settings.script = name;
    return true;
  }
  const fs::path path = (fs::path(workload.cwd) / name).lexically_normal();
  if (workload.cwd.empty() || !fs::is_regular_file(path)) return false;
  const fs::path relative = path.lexically_relative(workload.cwd);
  // A private view shows a trial the candidate in the original's place. Otherwise it runs from the trial's
  // folder.
  const bool in_place = is_private && *relative.begin() != ".." && path.extension() != ".ipynb";
  settings.folder = fs::canonical(in_place ? fs::path(workload.cwd) : path.parent_path());
  settings.script = in_place ? relative : path.filename();
  settings.files.clear();
  settings.data_files.clear();
  if (!in_place) settings.program = {"{trial_dir}/" + settings.script};
  return true;
}

// The script goes to the file itself, and the modules that it still needs to a folder beside it.
void save_reduction(const Reduction& reduction) {
  write_output(reduction.file, reduction.script.empty() ? shell_join(reduction.launcher) + "\n"
                                                        : report::script_to_save(reduction));
  const fs::path folder = report::modules_folder(reduction);
  for (const auto& [name, text] : reduction.modules) write_output(folder / name, text);
  for (const std::string& name : reduction.dropped_modules) {
    remove_output(folder / name);
    // rmdir removes only an empty folder.
    for (fs::path path = (folder / name).parent_path(); path != folder.parent_path();
         path = path.parent_path())
      rmdir(path.c_str());
  }
}

void reserve_reduction(const ReduceSettings& settings, Overwrite overwrite) {
  reserve_output(settings.output, overwrite);
  if (!settings.script.empty())
    reserve_outputs_in(report::modules_folder({.file = settings.output}), overwrite);
}

int reduce_job(const ReduceFlags& flags) {
  if (flags.shared.dry_run)
    throw UserError("reduce has no --dry-run: each candidate depends on earlier trials");
  SecretMask secrets;
  Plan plan = plan_follow_up(flags.shared, Mode::reduce, secrets);
  if (!flags.budget.empty()) read_budget(flags.budget, plan.settings);
  plan.settings.reduce.isolate = !flags.no_isolation;
  if (flags.no_isolation) plan.settings.protection.network = true;
  const fs::path results = results_folder(flags.shared.results);
  const RunRecord record = run_reduce(std::move(plan), flags.output, results, secrets,
                                      flags.overwrite ? Overwrite::agreed : Overwrite::ask);
  return print_result(record, flags.shared.json ? ResultForm::json : ResultForm::text,
                      results / record.plan.id);
}

}  // namespace

ReduceSettings reduce_settings_for(const Workload& workload, const std::map<std::string, std::string>& files,
                                   bool is_private) {
  const std::vector<std::string> command = whole_command(workload);
  ReduceSettings settings;
  if (runs_pytest(command)) {
    if (workload.cwd.empty())
      throw UserError("reduce collects tests in the job's own folder; go there and give pytest after --");
    settings.launcher = command;
    return settings;
  }
  for (const auto& [name, content] : files) {
    if (name == notebook_runner) continue;
    if (name.ends_with(".py") || name.ends_with(".ipynb")) settings.files[name] = content;
    if (name != script_name(workload)) settings.data_files.push_back(name);
  }
  for (auto word = command.begin(); word != command.end(); ++word) {
    const bool is_module = *word == "-m" && word + 1 != command.end() && (is_private || workload.cwd.empty());
    const auto after = word + (is_module ? 2 : 1);
    const std::string path = is_module ? replace_all(word[1], ".", "/") : *word;
    settings.program.assign(word, after);
    const auto locate = [&](const std::string& name) {
      return locate_script(name, workload, is_private, settings);
    };
    const bool found = is_module ? locate(path + ".py") || locate(path + "/__main__.py")
                                 : (path.ends_with(".py") || path.ends_with(".ipynb")) && locate(path);
    if (!found) continue;
    settings.launcher.assign(command.begin(), word);
    settings.arguments.assign(after, command.end());
    if (settings.launcher.empty()) settings.launcher = {"python"};
    if (path.ends_with(".ipynb")) {
      settings.launcher = {"python"};
      settings.program = {"{trial_dir}/" + settings.script + ".py"};
      settings.arguments.clear();
    }
    std::erase(settings.data_files, settings.script);
    return settings;
  }
  throw UserError(fmt::format(
      "reduce needs a Python script, a notebook or pytest, and `{}` names none; give the command that starts "
      "Python, as in: crashbisect reduce -- python train.py",
      shell_join(command)));
}

RunRecord run_reduce(Plan plan, const std::string& output, const fs::path& results, const SecretMask& secrets,
                     Overwrite overwrite) {
  const Workload& workload = plan.recipe.workload;
  const plan::WorkloadFiles files = plan::read_workload_files(workload);
  ReduceSettings& settings = plan.settings.reduce;
  const bool isolate = settings.isolate;
  settings = reduce_settings_for(workload, files.contents, has_private_view(plan));
  settings.isolate = isolate;
  const fs::path usual = results / plan.id / (settings.script.empty() ? "reduced.sh" : "reduced.py");
  settings.typed_output = output.empty() ? usual.string() : output;
  settings.output = fs::weakly_canonical(fs::absolute(settings.typed_output));
  if (fs::is_directory(settings.output))
    throw UserError(fmt::format("-o takes a file, and {} is a folder", output));
  const auto is_output = [&](const auto& file) {
    return fs::weakly_canonical(file.first) == settings.output;
  };
  if (std::ranges::any_of(files.hashes, is_output) ||
      (settings.script.empty() && settings.output.ends_with(".py") && fs::exists(settings.output)))
    throw UserError(fmt::format("-o names {}, which is part of the job; name a new file", output));
  reserve_reduction(settings, overwrite);
  return execute(std::move(plan), results, secrets);
}

FindingsHandler findings_handler(const Plan& plan) {
  if (plan.settings.mode != Mode::reduce) return {};
  // A resumed run hasn't asked yet. The run's own folder needs no question, since an edit there is kept too.
  const ReduceSettings& settings = plan.settings.reduce;
  if (fs::path(settings.output).parent_path().filename() != plan.id)
    reserve_reduction(settings, Overwrite::ask);
  return [saved = Reduction{}, output = settings.output](const Findings& findings) mutable {
    const std::optional<Reduction>& best = findings.reduction;
    if (!best) return;
    if (!best->failure.empty()) throw UserError(best->failure);
    if (best->script == saved.script && best->modules == saved.modules && best->tests == saved.tests) return;
    saved = *best;
    saved.file = output;
    save_reduction(saved);
  };
}

int reduce_exit_code(const Summary& summary) {
  const std::optional<Reduction>& reduction = summary.findings.reduction;
  if (!reduction) return exit_code::nothing_learnt;
  return reduction->holds() ? exit_code::ok : exit_code::negative;
}

Command reduce_command() {
  const auto flags = std::make_shared<ReduceFlags>();
  std::vector<Option> options = with_shared_options(
      flags->shared,
      {{"-o,--output", "FILE", "Where the best result so far is kept (in the run's folder)", &flags->output},
       overwrite_option(flags->overwrite),
       {"--budget", "N|TIME", "Stop after this many trials (3000) or this long", &flags->budget},
       {"--no-isolation", "", "Let candidates reach the servers that the job does", &flags->no_isolation}});
  options.front().value_name = "RUN";
  options.front().help = "The run whose crash to reduce (the latest), or a recipe";
  return {.name = "reduce",
          .summary = "Shrink a crashing script to a few lines, or a test suite to the tests that matter",
          .examples =
              "  crashbisect reduce -o small.py\n"
              "  crashbisect reduce -o small.py -- python train.py\n"
              "  crashbisect reduce -- pytest tests/",
          .options = options,
          .after_dashes = &flags->shared.recipe.command,
          .run = [flags] { return reduce_job(*flags); }};
}

}  // namespace crashbisect::cli

#include "cli/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <functional>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/explain.h"
#include "cli/follow_up.h"
#include "cli/reduce.h"
#include "cli/suspects.h"
#include "crash/triage/known_causes.h"
#include "engine/environment_builder.h"
#include "engine/precautions.h"
#include "env/installed.h"
#include "model/codec.h"
#include "model/launch.h"
#include "model/sides.h"
#include "plan/masking.h"
#include "plan/releases.h"
#include "plan/suspect_packages.h"
#include "report/report.h"

namespace crashbisect::cli {
namespace {

bool names_an_edge(const RunRecord& record) {
  const std::optional<Answer>& answer = record.summary.answer;
  return answer && (answer->status == Status::found ||
                    (answer->status == Status::range && (answer->last_good || answer->first_fixed)));
}

bool names_a_start(const RunRecord& record) {
  const std::optional<Answer>& answer = record.summary.answer;
  return names_an_edge(record) && (answer->first_bad || answer->last_good);
}

plan::CrashTraces traces_of(const RunRecord& caught) {
  plan::CrashTraces traces{caught.plan.earlier.target};
  for (const SignatureSummary& signature : caught.summary.signatures) {
    if (signature.match == Match::other) continue;
    traces.events.push_back(signature.event);
    traces.libraries.insert(traces.libraries.end(), signature.libraries.begin(), signature.libraries.end());
  }
  return traces;
}

// The environment that the crash happened in, by the paths of its frames, else the user's own.
std::optional<std::string> environment_of(const plan::CrashTraces& traces, const Recipe& recipe) {
  if (!recipe.environment.copy_of.empty()) return recipe.environment.copy_of;
  std::vector<std::string> files = traces.libraries;
  for (const Event& event : traces.events)
    std::ranges::transform(event.python_frames, std::back_inserter(files), &PythonFrame::file);
  for (const std::string& file : files) {
    if (contains(file, "/site-packages/"))
      return file.substr(0, file.rfind("/lib", file.find("/site-packages/")));
  }
  return env::active_environment();
}

class DiagnosisSteps {
 public:
  DiagnosisSteps(fs::path results, RunRecord caught, const SecretMask& secrets, ResultForm form)
      : results_(std::move(results)),
        caught_(std::move(caught)),
        secrets_(secrets),
        form_(form),
        store_(store::RunStore::open(results_ / caught_.plan.id)),
        seconds_(caught_.summary.seconds) {}

  int take_all() {
    const plan::CrashTraces traces = traces_of(caught_);
    if (traces.events.empty()) return stop_at_catch("It did not crash, so there is nothing to diagnose.");
    say("Caught: " + headline(traces.events.front()));
    const std::string log =
        caught_.summary.signatures.empty() ? "" : caught_.summary.signatures.front().errors;
    if (const auto known = crash::known_cause(traces.events.front(), log + read_file("/proc/cpuinfo"))) {
      say(known->cause + " " + known->mend);
      if (known->certain) return stop_at_catch("No search is needed.", exit_code::ok);
    }
    std::optional<RunRecord> found = search(traces);
    if (!found) return stop_at_catch("The budget ended before any package was searched.");
    RunRecord& record = *found;
    const fs::path folder = results_ / record.plan.id;
    if (form_ == ResultForm::text) print_result(record, form_, {});
    if (!caught_.plan.diagnosis.only_bisect) add_later_steps(record);
    add_suspect_commits(record, results_);
    show({.suspects = record.summary.findings.suspects}, record);
    if (form_ == ResultForm::json) print_result(load_record(results_, record.plan.id), form_, {});
    print_report_paths(folder);
    return names_an_edge(record) ? exit_code::ok : exit_code::negative;
  }

 private:
  void say(const std::string& text) const { ProgressDisplay().say(secrets_.mask(text)); }

  void show(const Findings& findings, RunRecord record) const {
    record.summary.findings = findings;
    if (form_ == ResultForm::text) std::fputs(report::render_terminal_sections(record).c_str(), stdout);
    std::fflush(stdout);
  }

  [[nodiscard]] int stop_at_catch(const std::string& why, int outcome = exit_code::negative) const {
    const int code = print_result(caught_, form_, results_ / caught_.plan.id);
    say(why);
    return code == exit_code::nothing_learnt ? code : outcome;
  }

  [[nodiscard]] double budget() const { return caught_.plan.settings.budget_seconds; }

  // Resumes the run that this step had, or starts the one that `make` plans. Nothing if the budget is spent.
  std::optional<RunRecord> step(const std::string& name, const std::function<Plan()>& make,
                                const std::function<RunRecord(Plan)>& run) {
    const double left = budget() > 0 ? budget() - seconds_ : 0;
    const bool spent = budget() > 0 && left <= 0;
    const std::optional<std::string> id = store_.value("step " + name);
    std::optional<RunRecord> record;
    if (id && fs::exists(results_ / *id)) {
      store::RunStore stored = store::RunStore::open(results_ / *id);
      record = finish_run(stored, left);
    } else if (!spent) {
      Plan plan = make();
      plan.diagnosis.run = caught_.plan.id;
      if (left > 0) plan.settings.budget_seconds = left;
      store_.save_identifier("step " + name, plan.id);
      record = run(std::move(plan));
    }
    if (record) seconds_ += record->summary.seconds;
    return record;
  }

  enum class Depth { whole, start_only };

  // With no suspects, between the recipe's own ends.
  std::optional<RunRecord> bisect(const std::vector<plan::SuspectPackage>& suspects, const Point& good = {},
                                  Depth depth = Depth::whole) {
    Recipe recipe = plan::unmasked_plan(caught_.plan, secrets_).recipe;
    if (!suspects.empty()) {
      recipe.good = good;
      recipe.bad.clear();
    }
    for (const plan::SuspectPackage& suspect : suspects) {
      recipe.bad[suspect.axis] = suspect.version;
      for (const std::string& follower : suspect.followers)
        recipe.follow.try_emplace(follower, suspect.axis.name());
    }
    const auto make = [&] {
      if (!suspects.empty()) say(fmt::format("Searching the releases around {}.", describe(recipe.bad)));
      Settings settings = caught_.plan.settings;
      settings.mode = Mode::bisect;
      if (depth == Depth::start_only) std::tie(settings.window, settings.quick) = std::pair(false, true);
      SecretMask secrets;
      Plan plan = make_plan(recipe, settings, {}, secrets);
      plan.diagnosis.amplifier = amplifier();
      return plan;
    };
    try {
      return step((depth == Depth::whole ? "bisect " : "start of ") + describe(recipe.bad), make,
                  [&](Plan plan) { return execute(std::move(plan), results_, secrets_); });
    } catch (const engine::UnsafeToRerun&) {
      throw;
    } catch (const UserError& error) {
      if (suspects.empty()) throw;
      say(fmt::format("{} can't be searched: {}", describe(recipe.bad), error.what()));
      refusal_ = error;
      return std::nullopt;
    }
  }

  [[nodiscard]] std::optional<Conditions> amplifier() const {
    const std::optional<std::string> chosen = store_.value("amplifier");
    if (!chosen || amplifier_label(decode<Conditions>(*chosen)).empty()) return std::nullopt;
    return decode<Conditions>(*chosen);
  }

  std::optional<RunRecord> search(const plan::CrashTraces& traces) {
    if (!caught_.plan.recipe.bad.empty()) return bisect({});
    const std::optional<std::string> root = environment_of(traces, caught_.plan.recipe);
    if (!root)
      throw UserError(
          "there is no Python environment to take versions from; activate the job's, or give --env PATH");
    const std::string site = fs::absolute(*root);
    // A trial may have run in a copy of the environment.
    const auto owner_of = [&](const std::string& file) {
      const size_t inside = file.rfind("/lib", file.find("-packages/"));
      return env::package_owning(site, inside == std::string::npos ? file : site + file.substr(inside));
    };
    const std::optional<env::Interpreter> python = env::probe_interpreter(env::python_in(site));
    const std::string version = python ? python->version + (python->abi.ends_with('t') ? "t" : "") : "";
    std::vector<plan::SuspectPackage> suspects =
        plan::rank_suspect_packages(traces, env::take_inventory(site), version, owner_of);
    // A release is often yanked for the very crash.
    const std::unique_ptr<env::Installer> installer =
        env::make_installer(engine::installer_options(caught_.plan));
    const Plan unmasked = plan::unmasked_plan(caught_.plan, secrets_);
    std::ranges::stable_partition(suspects, [&](const plan::SuspectPackage& suspect) {
      return suspect.on_stack &&
             plan::Releases(*installer, suspect.axis.name(), unmasked, {}).yanked(suspect.version);
    });
    std::vector<std::string> names;
    for (const plan::SuspectPackage& suspect : suspects)
      names.push_back(suspect.axis.name() + " " + suspect.version);
    say("Suspects, the likeliest first: " + join(names, ", ") + ".");

    return search_in_turn(suspects);
  }

  // The release before the first bad one, with all else as the user has it.
  std::optional<std::string> last_good_release(const plan::SuspectPackage& suspect) {
    const std::optional<RunRecord> record = bisect({suspect}, {}, Depth::start_only);
    if (!record || !names_an_edge(*record) || !record->summary.answer->last_good) return std::nullopt;
    return record->summary.answer->last_good->at(suspect.axis);
  }

  // The first search that finds where the crash began, else one that finds its fix, else the first that ran.
  std::optional<RunRecord> search_in_turn(std::vector<plan::SuspectPackage> suspects) {
    // Two packages that don't need each other and both took part may crash only together.
    const auto partner =
        std::ranges::find_if(suspects.begin() + 1, suspects.end(), &plan::SuspectPackage::independent);
    if (partner != suspects.end()) {
      const std::optional<std::string> of_partner = last_good_release(*partner);
      const std::optional<std::string> of_first = of_partner ? last_good_release(suspects[0]) : std::nullopt;
      if (of_first) {
        auto record =
            bisect({suspects[0], *partner}, {{suspects[0].axis, *of_first}, {partner->axis, *of_partner}});
        if (record && names_an_edge(*record)) return record;
      } else if (of_partner) {
        std::rotate(suspects.begin(), partner, partner + 1);
      }
    }
    std::vector<std::vector<plan::SuspectPackage>> searches;
    for (const plan::SuspectPackage& suspect : suspects) searches.push_back({suspect});
    if (suspects.size() > 2) searches.push_back({suspects[0], suspects[1]});
    std::optional<RunRecord> first;
    for (const std::vector<plan::SuspectPackage>& varied : searches) {
      const bool has_fix = first && names_an_edge(*first);
      if (has_fix && (varied.size() > 1 || !varied.front().on_stack)) continue;
      std::optional<RunRecord> record = bisect(varied);
      if (record && names_a_start(*record)) return record;
      // A package whose oldest release crashes too may only be where another's mistake ends.
      if (record)
        say((names_an_edge(*record) ? "No release brought it in there: " : "No edge there: ") +
            report::finding_title(*record) + ".");
      if (!first || (!has_fix && record && names_an_edge(*record))) first = std::move(record);
    }
    if (!first && refusal_) throw UserError(*refusal_);
    return first;
  }

  void add_later_steps(RunRecord& record) {
    if (sides_of(record).bad == nullptr) return;
    const auto take = [&](Mode mode, const std::function<RunRecord(Plan)>& run) {
      if (std::ranges::count(caught_.plan.diagnosis.skipped, name_of_value(mode)) > 0) return;
      SecretMask secrets = secrets_;
      try {
        const auto done = step(
            name_of_value(mode), [&] { return plan_follow_up(record, mode, secrets); }, run);
        if (done) show(done->summary.findings, *done);
      } catch (const UserError& error) {
        say(fmt::format("The step {} is left out: {}", name_of_value(mode), error.what()));
      }
      record = load_record(results_, record.plan.id);
    };
    take(Mode::explain, [&](Plan plan) { return run_explain(std::move(plan), results_, secrets_); });
    take(Mode::reduce, [&](Plan plan) {
      // Reducing has no natural end for a rare crash, and its best so far is always kept. So it gets what is
      // left of a short wait, or else a share of the time so far.
      constexpr double short_wait = 280;
      if (budget() == 0) plan.settings.budget_seconds = std::max(short_wait - seconds_, seconds_ / 12);
      return run_reduce(std::move(plan), "", results_, secrets_);
    });
  }

  const fs::path results_;
  const RunRecord caught_;
  const SecretMask& secrets_;
  const ResultForm form_;
  store::RunStore store_;
  double seconds_;  // that the steps so far have taken
  std::optional<UserError> refusal_;
};

}  // namespace

int start_diagnosis(const SharedFlags& flags, const Settings& settings, const Diagnosis& steps) {
  SecretMask secrets;
  Plan plan = plan_follow_up(flags, Mode::diagnose, secrets);
  const Settings planned = std::exchange(plan.settings, settings);
  plan.settings.mode = Mode::diagnose;
  plan.settings.jobs = planned.jobs;
  plan.settings.cache = planned.cache;
  plan.earlier.run.clear();
  plan.diagnosis = steps;
  plan.diagnosis.run = plan.id;
  const fs::path results = results_folder(flags.results);
  return DiagnosisSteps(results, execute(std::move(plan), results, secrets), secrets,
                        flags.json ? ResultForm::json : ResultForm::text)
      .take_all();
}

int resume_diagnosis(const fs::path& results, const std::string& run, ResultForm form, double more_seconds) {
  store::RunStore store = store::RunStore::open(results / run);
  Plan plan = store.plan();
  if (plan.settings.budget_seconds > 0) plan.settings.budget_seconds += more_seconds;
  store.save_plan(plan);
  const SecretMask secrets = plan::secrets_of(plan::unmasked_plan(plan, plan::secrets_of(plan)));
  return DiagnosisSteps(results, finish_run(store, more_seconds > 0 ? plan.settings.budget_seconds : 0),
                        secrets, form)
      .take_all();
}

void add_suspect_commits(RunRecord& record, const fs::path& results) {
  record.summary.findings.suspects = find_suspects(record);
  if (record.summary.findings.suspects) add_findings(results / record.plan.id, record.summary.findings);
}

}  // namespace crashbisect::cli

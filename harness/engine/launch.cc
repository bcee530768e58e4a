#include "engine/launch.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "env/cache/layout.h"

namespace crashbisect::engine {
namespace {

bool inherits(const Launch& launch, const std::string& name) {
  return std::ranges::any_of(launch.inherited, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1)) : name == pattern;
  });
}

// Users of CUDA wheels often put a package's own libraries on the loader's path, where they would stand in
// for those of every point. So a path into any site-packages is led to the point's, if that has it too.
void redirect_library_paths(Variables& variables, const env::Environment& environment) {
  constexpr std::string_view site = "/site-packages/";
  for (const char* name : {"LD_LIBRARY_PATH", "LD_PRELOAD", "TPU_LIBRARY_PATH"}) {
    if (!variables.contains(name) || !contains(variables[name], site)) continue;
    std::vector<std::string> paths = split(variables[name], ':');
    std::error_code missing;
    for (const auto& library : fs::directory_iterator(environment.root + "/lib", missing)) {
      for (std::string& path : paths) {
        const size_t at = path.rfind(site);
        if (at == std::string::npos) continue;
        const std::string own = library.path().string() + path.substr(at);
        if (fs::exists(own, missing)) path = own;
      }
    }
    variables[name] = join(paths, ":");
  }
}

void activate_environment(Variables& variables, const env::Environment& environment, const Plan& plan) {
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME"}) variables.erase(name);
  for (const auto& [name, value] : environment.variables) variables[name] = value;
  redirect_library_paths(variables, environment);
  // Without bytecode every trial would compile its imports again. It goes here, not into the user's tree,
  // unless a private view sees to that.
  const fs::path cache = plan.settings.cache;
  const bool is_users_own = environment.key.empty();
  if (variables.erase("PYTHONDONTWRITEBYTECODE") > 0 && !has_private_view(plan)) {
    variables["PYTHONPYCACHEPREFIX"] =
        is_users_own ? cache / env::cache_folder::scratch / env::cache_key(environment.root)
                     : fs::path(environment.root) / "__pycache__";
  }
  const std::string path = variables.contains("PATH") ? variables["PATH"] : "/usr/bin:/bin";
  variables["PATH"] = environment.root + "/bin:" + path;
}

// Passes vary with load and cold file caches, but seldom by a factor of five.
constexpr double slowest_pass_factor = 5;
// Below this, a busy machine alone can make a short trial overrun.
constexpr double shortest_limit = 3;
// Before any trial has passed, for a recipe without a timeout.
constexpr double first_limit = 300;
// For a wrapped job. Each time that it runs into this limit, it gets several times as long.
constexpr double first_idle_limit = 10;
constexpr double idle_limit_growth = 4;
// Long enough for a network request to time out and be tried again.
constexpr double least_patient_idle = 60;

}  // namespace

Launch make_request(const Plan& plan, const TrialSpec& spec, const env::Environment* environment,
                    const fs::path& snapshot, const SecretMask& secrets) {
  TrialSpec unmasked = spec;
  for (auto& [axis, value] : unmasked.point) value = secrets.unmask(value);
  unmasked.conditions.amplifier = secrets.unmask(spec.conditions.amplifier);
  Launch launch = launch_for(plan, unmasked);

  Variables variables = current_variables();
  std::erase_if(variables, [&](const auto& entry) { return !inherits(launch, entry.first); });
  if (environment != nullptr) activate_environment(variables, *environment, plan);
  for (const std::string& name : launch.unset) variables.erase(name);
  launch.shared_folder = plan.settings.cache + "/injected";
  launch.variables.merge(variables);  // keeps the launch's own values

  const Workload& work = plan.recipe.workload;
  const std::string script = script_name(work);
  if (!script.empty()) launch.files[script] = snapshot / script;
  if (!work.command.empty() || !spec.workload.command.empty()) return launch;
  launch.argv[0] = environment != nullptr ? environment->python : "python3";
  // In a checkout, a script can import its neighbours only if it runs from its own place.
  if (!work.cwd.empty() && !work.script.empty() && !launch.written_files.contains(script))
    launch.argv[runs_notebook(work) ? 2 : 1] = work.script;
  return launch;
}

TimeLimit time_limit(const Plan& plan, const TrialHistory& history, const PointHistory* entry) {
  const Workload& workload = plan.recipe.workload;
  // Catching a hang only names suspects. The bisect that follows tells it from a job that waits.
  if (plan.settings.mode == Mode::diagnose && workload.timeout + workload.stall + workload.survive == 0)
    return {.idle = 2 * first_idle_limit};
  const bool ours_to_choose = !workload.wrapped || plan.recipe.expect.hang || workload.timeout > 0 ||
                              plan.settings.mode == Mode::bisect;
  if (workload.survive > 0 || !ours_to_choose) return {workload.timeout};

  const bool has_passed = history.slowest_pass() > 0;
  if (!has_passed && workload.wrapped && workload.timeout + workload.stall == 0 &&
      plan.settings.mode == Mode::bisect) {
    // The job may take hours, so until one has passed, only a job that does nothing at all is stopped.
    return {.tentative = true,
            .idle = first_idle_limit * std::pow(idle_limit_growth, entry != nullptr ? entry->overruns : 0)};
  }
  if (!has_passed && (workload.timeout > 0 || workload.wrapped)) return {workload.timeout};
  const double learnt =
      has_passed ? std::max(shortest_limit, slowest_pass_factor * history.slowest_pass()) : first_limit;
  const double patient = workload.timeout > 0 ? workload.timeout : generous_timeout(history.slowest_pass());
  const bool in_doubt = entry != nullptr && entry->overruns > 0 && !entry->hang_confirmed;
  // A job that does nothing at all for longer than a pass takes needn't be given as long as a slow one.
  const bool watch_idle = has_passed && workload.stall == 0;
  const double patient_idle = watch_idle && workload.timeout == 0
                                  ? std::max(least_patient_idle, idle_limit_growth * history.slowest_pass())
                                  : 0;
  // A limit that saves less than half isn't worth a rerun.
  if (in_doubt || 2 * learnt > patient) return {patient, false, patient_idle};
  return {learnt, true, watch_idle ? std::max(shortest_limit, history.slowest_pass()) : 0};
}

}  // namespace crashbisect::engine

#include "engine/launch.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "model/placeholders.h"

namespace crashbisect::engine {
namespace {

// All that a recipe's trial inherits: what finds programs, libraries and devices, the locale, and what
// makes a numerical library pick kernels that work on this processor.
constexpr std::array inherited_names{
    "PATH", "LANG", "LANGUAGE", "TZ", "LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"};
constexpr std::array inherited_prefixes{"LC_", "CUDA_", "NVIDIA_", "ROCM_", "ROCR_", "HIP_", "TPU_"};

Variables inherited_variables(const Recipe& recipe) {
  Variables variables = current_variables();
  if (recipe.workload.wrapped) return variables;
  std::erase_if(variables, [&](const auto& entry) {
    const std::string& name = entry.first;
    return std::ranges::count(inherited_names, name) == 0 && std::ranges::count(recipe.pass_env, name) == 0 &&
           std::ranges::none_of(inherited_prefixes,
                                [&](const char* prefix) { return name.starts_with(prefix); });
  });
  variables["PYTHONNOUSERSITE"] = "1";
  return variables;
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

Variables trial_variables(const Recipe& recipe, const env::Environment* environment) {
  Variables variables = inherited_variables(recipe);
  variables["PYTHONFAULTHANDLER"] = "1";
  variables["PYTHONUNBUFFERED"] = "1";
  if (environment == nullptr) return variables;
  for (const char* name : {"VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME"}) variables.erase(name);
  for (const auto& [name, value] : environment->variables) variables[name] = value;
  redirect_library_paths(variables, *environment);
  // Every trial would compile all that it imports again. The user's own tree still gets no bytecode.
  if (variables.erase("PYTHONDONTWRITEBYTECODE") > 0)
    variables["PYTHONPYCACHEPREFIX"] = environment->root + "/__pycache__";
  const std::string path = variables.contains("PATH") ? variables["PATH"] : "/usr/bin:/bin";
  variables["PATH"] = environment->root + "/bin:" + path;
  return variables;
}

// What comes before the workload's own `command` and `args`.
std::vector<std::string> interpreter_words(const Workload& workload, const env::Environment* environment) {
  if (!workload.command.empty()) return {};
  const std::string python = environment != nullptr ? environment->python : "python3";
  if (!workload.module.empty()) return {python, "-m", workload.module};
  // In a checkout, a script finds its neighbours only from its own place.
  if (!workload.cwd.empty() && !workload.script.empty()) return {python, workload.script};
  return {python, std::string(trial_dir_mark) + "/" + script_name(workload)};
}

// The point, and on top of it what the amplifier sets.
Point settings_of(const TrialSpec& spec, const SecretMask& secrets) {
  Point settings = spec.point;
  const std::string& amplifier = spec.conditions.amplifier;
  if (const size_t equals = amplifier.find('='); equals != std::string::npos) {
    settings[AxisId(amplifier.substr(0, equals))] = amplifier.substr(equals + 1);
  }
  for (auto& [axis, value] : settings) value = secrets.unmask(value);
  return settings;
}

int gpus_for(const Plan& plan, const Conditions& conditions) {
  if (plan.recipe.required_gpus > 0) return plan.recipe.required_gpus;
  const int present = static_cast<int>(plan.machine.gpus.size());
  const bool would_share =
      plan.settings.executor == ExecutorKind::local && conditions.jobs > 1 && present > 0;
  return would_share && !plan.settings.share_gpus ? std::max(1, present / conditions.jobs) : -1;
}

}  // namespace

Launch make_request(const Plan& plan, const TrialSpec& spec, const env::Environment* environment,
                    const fs::path& snapshot, const SecretMask& secrets) {
  const Workload& workload = plan.recipe.workload;
  Launch request{.argv = interpreter_words(workload, environment),
                 .variables = trial_variables(plan.recipe, environment),
                 .cwd = workload.cwd,
                 .private_home = !workload.wrapped,
                 .files = workload.files,
                 .inputs = workload.inputs,
                 .stall = workload.stall,
                 .survive = workload.survive,
                 .trace = spec.conditions.traced,
                 .gpus = gpus_for(plan, spec.conditions)};
  if (const std::string name = script_name(workload); !name.empty()) request.files[name] = snapshot / name;

  const Point settings = settings_of(spec, secrets);
  std::map<std::string, std::string> values{{"trial_dir", std::string(trial_dir_mark)},
                                            {"port", std::string(port_mark)}};
  for (const auto& [axis, value] : settings) {
    if (axis.kind() == AxisKind::param) values[axis.subject()] = value;
  }
  for (const auto* words : {&workload.command, &workload.args}) {
    for (const std::string& word : *words) request.argv.push_back(expand_placeholders(word, values));
  }
  request.reset = workload.reset;
  for (const auto& [axis, value] : settings) {
    const AxisKind kind = axis.kind();
    if (kind == AxisKind::env && value == unset_value) request.variables.erase(axis.subject());
    if (kind == AxisKind::env && value != unset_value) {
      request.variables[axis.subject()] = expand_placeholders(value, values);
    }
    if (kind == AxisKind::limit) request.limits[axis.subject()] = value;
    if (kind == AxisKind::user) request.user = value;
    if (kind == AxisKind::gpus) request.gpus = static_cast<int>(parse_integer(value).value_or(0));
  }
  return request;
}

}  // namespace crashbisect::engine

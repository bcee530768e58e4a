// conda_activation of conda.h.
#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"
#include "env/conda/conda.h"

namespace crashbisect::env {
namespace {

std::vector<std::string> files_ending(const fs::path& folder, const std::string& extension) {
  std::vector<std::string> files;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) {
    if (entry.path().extension() == extension) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

void add_json_variables(Variables& variables, const JsonView& object) {
  for (const auto& name : object.keys()) variables[name] = object[name].text();
}

// The packages' scripts are shell code, so only a shell can say what they set.
void add_scripted_variables(Variables& variables, const fs::path& prefix,
                            const std::vector<std::string>& scripts) {
  ToolCall call{.argv = {find_program("bash").value_or("sh"), "-c",
                         R"(for script; do . "$script" >&2; done; exec /usr/bin/env -0)", "activate"},
                .timeout = 120};
  call.argv.insert(call.argv.end(), scripts.begin(), scripts.end());
  for (const auto& [name, value] : variables) call.variables[name] = value;
  call.variables["PATH"] = (prefix / "bin:").string() + call.variables["PATH"];
  const ToolResult result = run_tool(call);
  if (!result.ok() || result.output.empty()) {
    throw Error(
        fmt::format("can't activate {}: {}", prefix.string(), fit_to_show(last_lines(result.errors, 5))));
  }
  for (const auto& setting : split(result.output, '\0')) {
    const size_t sign = setting.find('=');
    if (sign == std::string::npos) continue;
    const std::string name = setting.substr(0, sign);
    const std::string value = setting.substr(sign + 1);
    const bool is_shells_own =
        name == "PATH" || name == "PWD" || name == "OLDPWD" || name == "SHLVL" || name == "_";
    if (!is_shells_own && (!call.variables.contains(name) || call.variables[name] != value))
      variables[name] = value;
  }
}

}  // namespace

Variables conda_activation(const fs::path& prefix) {
  Variables variables{{"CONDA_PREFIX", prefix}, {"CONDA_DEFAULT_ENV", prefix}};
  for (const auto& file : files_ending(prefix / "etc/conda/env_vars.d", ".json")) {
    add_json_variables(variables, JsonView::parse(read_file(file)));
  }
  const auto scripts = files_ending(prefix / "etc/conda/activate.d", ".sh");
  if (!scripts.empty()) add_scripted_variables(variables, prefix, scripts);
  return variables;
}

}  // namespace crashbisect::env

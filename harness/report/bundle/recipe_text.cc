#include "report/bundle/recipe_text.h"

#include <fmt/core.h>

#include "base/text.h"
#include "report/view/escape.h"
#include "report/view/view.h"

namespace crashbisect::report {
namespace {

std::string yaml_scalar(const std::string& text) {
  if (text.empty()) return {};
  const auto escaped = replace_all(replace_all(text, "\\", "\\\\"), "\"", "\\\"");
  return "\"" + replace_all(replace_all(escaped, "\n", "\\n"), "\t", "\\t") + "\"";
}

std::string yaml_item(const std::string& text) { return text.empty() ? "\"\"" : yaml_scalar(text); }

std::string yaml_list(std::vector<std::string> items) {
  for (auto& item : items) item = yaml_item(item);
  return items.empty() ? "" : "[" + join(items, ", ") + "]";
}

std::string yaml_map(const std::map<std::string, std::string>& entries) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : entries) parts.push_back(yaml_item(key) + ": " + yaml_item(value));
  return parts.empty() ? "" : "{" + join(parts, ", ") + "}";
}

std::string yaml_duration(double seconds) { return seconds > 0 ? fmt::format("{}s", seconds) : ""; }

// Keys without a value are left out, and so is a section without keys.
void add_yaml_section(View& view, const std::string& name,
                      const std::vector<std::pair<std::string, std::string>>& keys) {
  View section;
  for (const auto& [key, value] : keys) {
    if (!value.empty()) section.add("keys", View().set("key", key).set("value", value));
  }
  if (!section.lists.empty()) view.add("sections", section.set("section", name));
}

}  // namespace

std::string recipe_text(const Recipe& recipe) {
  const auto& work = recipe.workload;
  const auto& environment = recipe.environment;
  const auto& sources = environment.sources;
  View view;
  add_yaml_section(view, "",
                   {{"name", yaml_item(recipe.name)},
                    {"about", yaml_scalar(recipe.about)},
                    {"source", yaml_scalar(recipe.source)},
                    {"stand_in", yaml_scalar(recipe.stand_in)},
                    {"pass_env", yaml_list(recipe.pass_env)}});
  add_yaml_section(view, "workload",
                   {{"script", yaml_scalar(work.script)},
                    {"module", yaml_scalar(work.module)},
                    {"command", yaml_list(work.command)},
                    {"args", yaml_list(work.args)},
                    {"files", yaml_map(work.files)},
                    {"inputs", yaml_list(work.inputs)},
                    {"cwd", yaml_scalar(work.cwd)},
                    {"setup", yaml_list(work.setup)},
                    {"reset", yaml_list(work.reset)},
                    {"timeout", yaml_duration(work.timeout)},
                    {"stall", yaml_duration(work.stall)},
                    {"survive", yaml_duration(work.survive)}});
  auto extra_indexes = sources.extra_indexes;
  for (const auto& [package, index] : sources.package_indexes) extra_indexes.push_back(index);
  add_yaml_section(view, "environment",
                   {{"python", yaml_scalar(environment.python)},
                    {"pip", yaml_list(environment.pip)},
                    {"conda", yaml_list(environment.conda)},
                    {"channels", yaml_list(sources.channels)},
                    {"index", yaml_scalar(sources.index)},
                    {"extra_indexes", yaml_list(extra_indexes)},
                    {"find_links", yaml_list(sources.find_links)},
                    {"no_index", sources.no_index ? "true" : ""},
                    {"build_from_source", yaml_list(environment.build_from_source)}});
  const auto& expect = recipe.expect;
  add_yaml_section(view, "expect",
                   {{"signal", yaml_list(expect.signals)},
                    {"message", yaml_list(expect.messages)},
                    {"frame", yaml_list(expect.frames)},
                    {"exception", yaml_list(expect.exceptions)},
                    {"hang", expect.hang ? "true" : ""}});
  add_yaml_section(view, "requires",
                   {{"gpus", recipe.required_gpus > 0 ? std::to_string(recipe.required_gpus) : ""}});
  std::vector<std::pair<std::string, std::string>> repos;
  for (const auto& [package, repository] : recipe.repos) {
    const auto build = repository.build.empty() ? "" : ", build: " + yaml_list(repository.build);
    repos.emplace_back(package,
                       fmt::format("{{{}: {}{}}}", contains(repository.location, "://") ? "url" : "path",
                                   yaml_item(repository.location), build));
  }
  add_yaml_section(view, "repos", repos);
  for (const auto& point : recipe.include) {
    if (!point.empty()) view.add("points", View().set("point", yaml_map(by_name(point))));
  }
  return render_template("recipe.yaml.in", view, escape_plain);
}

}  // namespace crashbisect::report

#include "env/wheels/compile.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/url.h"
#include "env/index/listing.h"
#include "env/wheels/metadata.h"
#include "packaging/wheel_name.h"

namespace crashbisect::env {
namespace {

struct CompileInput {
  std::string requirements{};
  std::string constraints{};
  std::string overrides{};
  std::string preferences{};
  std::vector<std::string> arguments{};
};

void add_demand(CompileInput& input, const std::string& package, WheelProblem& problem,
                const fs::path& scratch) {
  const PackageDemand& demand = problem.demands.at(package);
  Requirement own{.name = package, .extras = demand.extras};
  // "===", because "==1.0" takes 1.0+cuda11 too.
  if (!demand.pin.empty()) own.specifiers = "===" + demand.pin;
  if (demand.stays) own.url = as_url(write_stub_wheel(as_resolver_sees(package, problem), scratch).string());
  if (demand.commit) {
    own.url = as_url(demand.commit->source);
    // A build between releases has whatever version its tree gives, which its dependents don't know.
    input.overrides += own.text() + "\n";
  }
  const bool has_odd_version =
      demand.present && !demand.leads && !Version::parse(demand.present->distribution.version);
  if ((demand.required && !has_odd_version) || (!demand.written.empty() && !demand.extras.empty())) {
    input.requirements += own.text() + "\n";
  }
  for (const auto& requirement : demand.written) input.requirements += requirement.text() + "\n";
  if (!demand.held.empty()) input.constraints += package + "===" + demand.held + "\n";
  if (!demand.is_fixed() && !demand.preferred.empty())
    input.preferences += package + "==" + demand.preferred + "\n";
  if (demand.builds) input.arguments.insert(input.arguments.end(), {"--no-binary", package});

  const auto cutoff = demand.held.empty() ? demand.cutoff : "";
  if (!problem.as_of.empty() && cutoff) {
    input.arguments.push_back(fmt::format("--exclude-newer-package={}={}", package,
                                          cutoff->empty() ? "false" : *cutoff + "T23:59:59.999Z"));
  }
}

// Only a project file can tie a package to an index. Returns its text; credentials go into `settings`.
std::string project_with_indexes(const WheelProblem& problem, IndexSettings& settings) {
  std::string dependencies, tables;
  int count = 0;
  for (const auto& [package, index] : settings.package_indexes) {
    const PackageDemand& demand = problem.demands.at(package);
    if (demand.absent || demand.stays || demand.commit) continue;
    if (settings.no_index == true) {
      settings.find_links.push_back(project_page(index, package));
      continue;
    }
    const SplitUrl url = split_credentials(index);
    settings.network[fmt::format("UV_INDEX_OWN{}_USERNAME", ++count)] = url.user;
    settings.network[fmt::format("UV_INDEX_OWN{}_PASSWORD", count)] = url.password;
    dependencies += fmt::format("'{}', ", package);
    tables += fmt::format(
        "[tool.uv.sources.{0}]\nindex = 'own{1}'\n[[tool.uv.index]]\nname = 'own{1}'\nurl = '{2}'\n"
        "explicit = true\n",
        package, count, replace_all(replace_all(url.bare, "'", "%27"), "\n", "%0A"));
  }
  if (count == 0) return "";
  return fmt::format("[project]\nname = 'the-recipe'\nversion = '0'\ndependencies = [{}]\n{}", dependencies,
                     tables);
}

}  // namespace

Compiled compile_wheels(WheelProblem& problem, const std::string& python, const EnvironmentSpec& spec,
                        Toolbox& toolbox, const fs::path& scratch) {
  CompileInput input{
      .arguments = {"pip", "compile", "-", "--python", python, "--generate-hashes", "--no-header"}};
  for (const auto& [package, demand] : problem.demands) add_demand(input, package, problem, scratch);
  if (input.requirements.empty()) return {};

  auto& arguments = input.arguments;
  const auto add_file = [&](const std::string& option, const std::string& name, const std::string& content) {
    if (content.empty()) return;
    write_file(scratch / name, content);
    arguments.push_back(option + name);
  };
  IndexSettings settings = index_settings(spec.sources);
  add_file("", "pyproject.toml", project_with_indexes(problem, settings));
  add_file("--constraints=", "held.txt", input.constraints);
  add_file("--overrides=", "commits.txt", input.overrides);
  add_file("--output-file=", "preferred.txt", input.preferences);
  if (!may_build(":all:", spec)) arguments.emplace_back("--only-binary=:all:");
  if (!problem.as_of.empty()) arguments.push_back("--exclude-newer=" + problem.as_of + "T23:59:59.999Z");

  ToolCall call = toolbox.uv_call_with(arguments, settings);
  // uv splits the values of some options at spaces, so the files are named from inside their folder.
  call.cwd = scratch;
  call.input = input.requirements;
  const ToolResult result = run_uv(call, "can't resolve the packages");
  return {.refused = !result.ok(), .packages = parse_compiled(result.output), .errors = result.errors};
}

std::vector<Solved> parse_compiled(std::string_view output) {
  std::vector<Solved> packages;
  for (const auto& line : split_lines(output)) {
    const auto words = words_of(line.ends_with('\\') ? line.substr(0, line.size() - 1) : line);
    if (words.empty() || line[0] == '#') continue;
    if (line[0] != ' ') {
      const auto parts = split_requirement(join(words, " "));
      if (!parts) continue;
      const auto wheel =
          parse_wheel_name(percent_decoded(fs::path(split(parts->url, '#')[0]).filename().string()));
      packages.push_back(
          {.entry = {.name = parts->name, .version = wheel ? wheel->version : parts->exact_version()}});
    } else if (packages.empty()) {
      continue;
    } else if (words[0].starts_with("--hash=")) {
      packages.back().entry.hashes.push_back(words[0].substr(7));
    } else if (words.size() == (words.size() > 1 && words[1] == "via" ? 3U : 2U)) {
      packages.back().required_by.push_back(words.back());
    }
  }
  return packages;
}

}  // namespace crashbisect::env

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "base/zip.h"
#include "report/bundle/replay.h"
#include "report/bundle/reproduction.h"
#include "report/privacy/shareable.h"

namespace crashbisect::report {
namespace {

std::string replay_python(const Lock& lock) {
  return conda_specs(lock).empty() ? minor_python(lock.python) : lock.python;
}

// Pins one package: in the environment if both sides agree on it, else with an axis.
void pin_package(Recipe& recipe, const std::vector<Reproduction>& sides, const LockEntry& entry) {
  const auto version_in = [&](const Reproduction& side) {
    const auto* found = side.lock == nullptr ? nullptr : side.lock->find(entry.name);
    return found == nullptr ? std::string(absent_value) : found->version;
  };
  auto& environment = recipe.environment;
  const bool conda = entry.kind == EntryKind::conda;
  auto& specs = conda ? environment.conda : environment.pip;
  if (version_in(sides.front()) == version_in(sides.back())) {
    const auto* other = sides.back().lock->find(entry.name);
    const bool same_build = conda && !entry.build.empty() && other->build == entry.build;
    specs.push_back(entry.name + "==" + entry.version + (same_build ? "=" + entry.build : ""));
    return;
  }
  specs.push_back(entry.name);
  for (size_t i = 0; i < sides.size(); ++i) recipe.include[i][AxisId(entry.name)] = version_in(sides[i]);
}

// Packages built from commits keep the run's own axes. Returns their names.
std::set<std::string> pin_commits(Recipe& recipe, const std::vector<Reproduction>& sides,
                                  const Recipe& original) {
  std::set<std::string> packages;
  for (const auto& side : sides) {
    for (const auto& [axis, value] : side.point) {
      if (axis.kind() == AxisKind::commit) packages.insert(axis.subject());
    }
  }
  for (const auto& package : packages) {
    if (original.repos.contains(package)) recipe.repos[package] = original.repos.at(package);
    for (size_t i = 0; i < sides.size(); ++i) {
      for (const auto& axis : {AxisId(package), AxisId::commits_of(package)}) {
        if (sides[i].point.contains(axis)) recipe.include[i][axis] = sides[i].point.at(axis);
      }
    }
  }
  return packages;
}

void pin_environment(Recipe& recipe, const std::vector<Reproduction>& sides, const Recipe& original) {
  if (sides.front().lock == nullptr || sides.back().lock == nullptr) return;
  const Lock& bad = *sides.front().lock;
  const Lock& good = *sides.back().lock;
  auto& environment = recipe.environment;
  environment.python = replay_python(bad);
  if (bad.python != good.python) {
    const bool patch_only = replay_python(bad) == replay_python(good);
    recipe.include.front()["python"] = patch_only ? bad.python : replay_python(bad);
    recipe.include.back()["python"] = patch_only ? good.python : replay_python(good);
  }
  auto done = pin_commits(recipe, sides, original);
  done.insert("python");
  for (const Lock* lock : {&bad, &good}) {
    for (const auto& entry : lock->entries) {
      if (!done.insert(entry.name).second || entry.kind == EntryKind::commit) continue;
      if (entry.kind == EntryKind::local) {
        environment.locals.push_back(entry);
        continue;
      }
      pin_package(recipe, sides, entry);
      environment.locked.push_back(entry);
    }
  }
  environment.build_from_source = original.environment.build_from_source;
  auto& sources = environment.sources = original.environment.sources;
  if (has_secret(sources.index)) sources.index.clear();
  for (auto* places : {&sources.extra_indexes, &sources.find_links, &sources.channels})
    std::erase_if(*places, has_secret);
  std::erase_if(sources.package_indexes, [](const auto& index) { return has_secret(index.second); });
}

// Undoes the scrubbing of a path, with this user's home and name: "~/data", "--out=/scratch/USER".
std::string localized(const std::string& text) {
  const size_t path = text.starts_with('/') || text.starts_with('~') ? 0 : text.find('=') + 1;
  const auto rest = text.substr(path);
  const bool at_home = rest == "~" || rest.starts_with("~/");
  if (!at_home && !rest.starts_with('/')) return text;
  const passwd* account = getpwuid(geteuid());
  const auto named = account == nullptr ? rest : replace_all(rest, user_stand_in, account->pw_name);
  return text.substr(0, path) + (at_home ? variable("HOME").value_or("~") + named.substr(1) : named);
}

bool is_here(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

}  // namespace

Recipe replay_recipe(const RunRecord& bundle, const std::string& folder) {
  const auto& original = bundle.plan.recipe;
  Recipe recipe{.name = original.name,
                .about = original.about,
                .source = original.source,
                .stand_in = original.stand_in,
                .workload = original.workload,
                .expect = original.expect,
                .required_gpus = original.required_gpus,
                .pass_env = original.pass_env};
  auto& work = recipe.workload;
  for (const auto& [name, content] : bundle.files) {
    const auto top = name.substr(0, name.find('/'));
    if (name != work.script && !work.wrapped) work.files[top] = folder + "/" + top;
  }
  if (!work.script.empty()) work.script = folder + "/" + work.script;

  const auto sides = reproductions_of(bundle);
  for (const auto& side : sides) {
    auto& point = recipe.include.emplace_back();
    for (const auto& [axis, value] : side.point) {
      if (axis.kind() == AxisKind::env && has_secret(value)) {
        auto& passed = recipe.pass_env;
        if (std::find(passed.begin(), passed.end(), axis.subject()) == passed.end())
          passed.push_back(axis.subject());
      } else if (!axis.shapes_environment()) {
        point[axis] = value;
      }
    }
  }
  pin_environment(recipe, sides, original);
  return recipe;
}

void fit_to_this_machine(Recipe& recipe, const RunRecord& bundle, const std::string& folder) {
  auto& work = recipe.workload;
  auto& environment = recipe.environment;
  for (auto* words :
       {&work.command, &work.args, &work.setup, &work.reset, &work.inputs, &environment.sources.find_links}) {
    for (auto& word : *words) word = localized(word);
  }
  for (auto& point : recipe.include) {
    for (auto& [axis, value] : point) value = localized(value);
  }
  for (auto& entry : environment.locals) entry.source = localized(entry.source);
  for (auto& [package, repository] : recipe.repos) repository.location = localized(repository.location);
  work.cwd = localized(work.cwd);

  std::erase_if(environment.sources.find_links,
                [](const auto& place) { return !contains(place, "://") && !is_here(place); });
  std::erase_if(environment.locals, [](const LockEntry& entry) { return !is_here(entry.source); });
  if (!work.cwd.empty() && !is_here(work.cwd)) {
    const auto script = saved_script_name(bundle);
    work.cwd = work.wrapped && !script.empty() && !is_here(script) ? folder : fs::current_path().string();
  }
  for (auto& input : work.inputs) {
    const auto beside = fs::current_path() / fs::path(input).filename();
    if (is_here(input)) continue;
    if (!is_here(beside)) {
      throw UserError("the workload reads " + input + ", which no bundle includes: put it there, or at " +
                      beside.string());
    }
    input = beside;
  }
}

void unpack_workload(const RunRecord& bundle, const std::string& folder) {
  for (const auto& [name, content] : bundle.files) {
    const auto path = fs::path(folder) / name;
    write_file(path, content);
    if (looks_executable(content)) fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
  }
}

}  // namespace crashbisect::report

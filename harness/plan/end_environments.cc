#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "env/installed.h"
#include "packaging/lists/package_list.h"
#include "packaging/version.h"
#include "plan/endpoints.h"

namespace crashbisect::plan {
namespace {

template <typename Item>
void append_all(std::vector<Item>& to, const std::vector<Item>& more) {
  for (const Item& item : more) {
    if (std::ranges::count(to, item) == 0) to.push_back(item);
  }
}

bool has_url_for(const std::vector<std::string>& requirements, const std::string& package) {
  return std::ranges::any_of(requirements, [&](const std::string& line) {
    return requirement_name(line) == package && contains(line, "://");
  });
}

std::string minor_of(const std::string& python) {
  const std::optional<Version> version = Version::parse(python);
  if (!version || version->release().size() < 2) return python;
  return fmt::format("{}.{}", version->release()[0], version->release()[1]);
}

Lock resolve_end(const EnvironmentSpec& spec, const Recipe& recipe, const std::string& what,
                 env::Installer& installer) {
  auto resolved = installer.resolve({.spec = spec, .extras = recipe.extras, .follow = recipe.follow});
  if (const auto* refusal = std::get_if<env::Unbuildable>(&resolved)) {
    throw UserError(fmt::format("{} can't be resolved: {}", what, refusal->reason));
  }
  return std::get<Lock>(std::move(resolved));
}

// The list's sources join the recipe's. Its `python` is empty unless the list names one.
Lock read_end(const std::string& path, Recipe& recipe, env::Installer& installer) {
  if (fs::is_directory(path)) {
    Lock installed = env::inspect_environment(fs::absolute(path));
    std::erase_if(installed.entries, [](const LockEntry& entry) { return entry.name == "crashbisect"; });
    return installed;
  }
  const PackageList list = read_package_list(path);
  Sources& sources = recipe.environment.sources;
  if (sources.index.empty()) sources.index = list.sources.index;
  sources.no_index = sources.no_index || list.sources.no_index;
  append_all(sources.extra_indexes, list.sources.extra_indexes);
  append_all(sources.find_links, list.sources.find_links);
  append_all(sources.channels, list.sources.channels);
  append_all(recipe.environment.build_from_source, list.build_from_source);
  if (list.loose_pip.empty() && list.loose_conda.empty()) return {list.python, list.entries};

  EnvironmentSpec spec{.python = list.python.empty() ? recipe.environment.python : list.python,
                       .as_of = recipe.environment.as_of,
                       .pip = list.loose_pip,
                       .conda = list.loose_conda,
                       .locked = list.constraints,
                       .build_from_source = recipe.environment.build_from_source,
                       .sources = sources};
  for (const LockEntry& entry : list.entries) {
    if (entry.kind == EntryKind::local) spec.locals.push_back(entry);
    if (entry.kind == EntryKind::wheel) spec.pip.push_back(entry.name + "==" + entry.version);
    if (entry.kind == EntryKind::conda) spec.conda.push_back(entry.name + "==" + entry.version);
  }
  // What only a URL provides can't be asked for by name later, so the requirement itself comes along.
  for (const std::string& line : list.loose_pip) {
    std::vector<std::string>& pip = recipe.environment.pip;
    if (!contains(line, "://") || std::ranges::count(pip, line) > 0) continue;
    if (has_url_for(pip, requirement_name(line))) {
      throw UserError(fmt::format(
          "{}: {} comes from another URL than at the other end, and there are no releases between two URLs; "
          "give both ends the same one, or search its commits with --repo",
          path, requirement_name(line)));
    }
    pip.push_back(line);
  }
  return {list.python, resolve_end(spec, recipe, path, installer).entries};
}

// The packages of `lock` become the recipe's, at their versions wherever the resolver allows.
void adopt_packages(EnvironmentSpec& spec, const Lock& lock) {
  for (const LockEntry& entry : lock.entries) {
    if (entry.kind == EntryKind::local) {
      if (std::ranges::count(spec.locals, entry.name, &LockEntry::name) == 0) spec.locals.push_back(entry);
      continue;
    }
    if (entry.name == "python") continue;
    append_all(entry.kind == EntryKind::conda ? spec.conda : spec.pip, {entry.name});
    std::erase_if(spec.locked, [&](const LockEntry& old) { return old.name == entry.name; });
    spec.locked.push_back(entry);
  }
}

void set_ends(Recipe& recipe, const AxisId& axis, const std::string& good, const std::string& bad) {
  // --good and --bad have the last word.
  recipe.good.try_emplace(axis, good);
  recipe.bad.try_emplace(axis, bad);
}

enum class OneSided {
  axis,  // a package that only one end has is an axis too
  free,  // it comes and goes with whatever requires it
};

void differences_become_axes(Plan& plan, const Lock& good, const Lock& bad, OneSided one_sided) {
  Recipe& recipe = plan.recipe;
  for (const Move& move : lock_difference({"", good.entries}, {"", bad.entries})) {
    const std::string name = normalize_name(move.package);
    const LockEntry* before = good.find(name);
    const LockEntry* after = bad.find(name);
    const bool is_local = (before != nullptr && before->kind == EntryKind::local) ||
                          (after != nullptr && after->kind == EntryKind::local);

    if (is_local || has_url_for(recipe.environment.pip, name)) {
      plan.notes.push_back(make_note(NoteKind::held_local_package, name));
      continue;
    }
    if (recipe.follow.contains(name)) continue;
    if ((before == nullptr || after == nullptr) && one_sided == OneSided::free) continue;
    const bool from_conda = (after != nullptr ? after : before)->kind == EntryKind::conda;
    const auto names_it = [&](const std::string& line) { return requirement_name(line) == name; };
    if (from_conda && std::ranges::none_of(recipe.environment.conda, names_it))
      recipe.environment.conda.push_back(move.package);
    set_ends(recipe, AxisId(name), move.from, move.to);
  }
}

void adopt_pythons(Recipe& recipe, const std::string& good, const std::string& bad) {
  if (!good.empty() && !bad.empty() && minor_of(good) != minor_of(bad)) {
    set_ends(recipe, "python", minor_of(good), minor_of(bad));
  } else if (recipe.environment.python.empty()) {
    recipe.environment.python = minor_of(bad.empty() ? good : bad);
  }
}

void adopt_lists(Plan& plan, const EndSources& ends, env::Installer& installer) {
  Recipe& recipe = plan.recipe;
  const std::string bad_path = !ends.bad_env.empty() ? ends.bad_env : env::active_environment().value_or("");
  if (bad_path.empty()) throw UserError("--good-env needs --bad-env, since no environment is active");
  const Lock bad = read_end(bad_path, recipe, installer);
  const std::optional<Lock> good =
      ends.good_env.empty() ? std::nullopt : std::optional(read_end(ends.good_env, recipe, installer));
  adopt_packages(recipe.environment, bad);
  adopt_pythons(recipe, good ? good->python : "", bad.python);
  if (good) {
    differences_become_axes(plan, *good, bad, OneSided::axis);
    if (recipe.bad.empty()) {
      throw UserError(fmt::format("{} and {} have the same packages, so there is nothing to search",
                                  ends.good_env, bad_path));
    }
    return;
  }
  for (const auto& [axis, value] : recipe.good) {
    if (const LockEntry* entry = bad.find(axis.name())) recipe.bad.try_emplace(axis, entry->version);
  }
}

void adopt_dates(Plan& plan, const EndSources& ends, env::Installer& installer) {
  Recipe& recipe = plan.recipe;
  EnvironmentSpec& spec = recipe.environment;
  if (ends.good_date.empty()) throw UserError("--bad-date needs --good-date");
  if (spec.pip.empty() && spec.conda.empty()) {
    throw UserError(
        "--good-date resolves requirements on two days, and there are none: add --with PACKAGE or -r FILE");
  }
  spec.locked.clear();
  spec.as_of = ends.good_date;
  const Lock good = resolve_end(spec, recipe, "the environment of " + ends.good_date, installer);
  spec.as_of = ends.bad_date;
  const Lock bad = resolve_end(spec, recipe, "the environment of the bad day", installer);
  // Each side's packages must be allowed at every point.
  if (!spec.as_of.empty()) spec.as_of = std::max(ends.good_date, ends.bad_date);
  spec.locked = bad.entries;
  differences_become_axes(plan, good, bad, OneSided::free);
  if (recipe.bad.empty()) {
    throw UserError(fmt::format(
        "the requirements resolve to the same packages on both days, so there is nothing to search. {}",
        join(installer.take_notes(), " ")));
  }
}

}  // namespace

void adopt_end_environments(Plan& plan, const EndSources& ends, env::Installer& installer) {
  const bool lists = !ends.good_env.empty() || !ends.bad_env.empty();
  const bool dates = !ends.good_date.empty() || !ends.bad_date.empty();
  if (lists && dates) throw UserError("give the ends as environments or as dates, not as both");
  if (lists) adopt_lists(plan, ends, installer);
  if (dates) adopt_dates(plan, ends, installer);
}

}  // namespace crashbisect::plan

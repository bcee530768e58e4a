#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/url.h"
#include "env/git/revision_file.h"
#include "env/installed.h"
#include "packaging/lists/package_list.h"
#include "packaging/requirement.h"
#include "packaging/version.h"
#include "packaging/wheel_name.h"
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

Lock resolve_end(const EnvironmentSpec& spec, const Recipe& recipe, const std::string& what,
                 env::Installer& installer) {
  auto resolved = installer.resolve({.spec = spec, .extras = recipe.extras, .follow = recipe.follow});
  if (const auto* refusal = std::get_if<env::Unbuildable>(&resolved)) {
    throw UserError(fmt::format("{} can't be resolved: {}", what, refusal->reason));
  }
  return std::get<Lock>(std::move(resolved));
}

// One end as an environment or a list has it. `lock.python` is empty unless that names one.
struct EndEnvironment {
  Lock lock{};  // a wheel's `source` is its URL, if the list gives one
  std::map<std::string, std::string> package_indexes{};
  std::map<std::string, std::string> unknown_versions{};
  bool from_lock = false;
};

// A wheel's URL names one build of one version, which can be compared with the other end's.
void take_wheel_urls_as_entries(PackageList& list) {
  std::erase_if(list.loose_pip, [&](const std::string& line) {
    const std::optional<Requirement> parts = split_requirement(line);
    if (!parts || !parts->marker.empty() || !parts->extras.empty()) return false;
    const auto wheel =
        parse_wheel_name(percent_decoded(fs::path(split(parts->url, '#')[0]).filename().string()));
    if (wheel) list.entries.push_back({.name = parts->name, .version = wheel->version, .source = parts->url});
    return wheel.has_value();
  });
}

std::string requirement_of(const LockEntry& wheel) {
  return wheel.name + (wheel.source.empty() ? "==" + wheel.version : " @ " + wheel.source);
}

// Resolves what the list leaves open. The entries that it has itself stay as they are.
std::vector<LockEntry> resolve_list(const PackageList& list, const std::string& path, Recipe& recipe,
                                    env::Installer& installer) {
  EnvironmentSpec spec{.python = list.python.empty() ? recipe.environment.python
                                 : list.from_lock    ? minor_of_python(list.python)
                                                     : list.python,
                       .as_of = recipe.environment.as_of,
                       .pip = list.loose_pip,
                       .conda = list.loose_conda,
                       .locked = list.constraints,
                       .build_from_source = recipe.environment.build_from_source,
                       .sources = recipe.environment.sources};
  spec.sources.package_indexes.insert(list.sources.package_indexes.begin(),
                                      list.sources.package_indexes.end());
  for (const LockEntry& entry : list.entries) {
    if (entry.kind == EntryKind::local) spec.locals.push_back(entry);
    if (entry.kind == EntryKind::wheel) spec.pip.push_back(requirement_of(entry));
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
  std::vector<LockEntry> entries = resolve_end(spec, recipe, path, installer).entries;
  const Lock own{.entries = list.entries};
  for (LockEntry& entry : entries) {
    const LockEntry* listed = own.find(entry.name);
    if (listed != nullptr && listed->kind == EntryKind::wheel && same_version(listed->version, entry.version))
      entry = *listed;
  }
  return entries;
}

// The list's sources join the recipe's.
EndEnvironment read_end(const std::string& path, Recipe& recipe, const ListOptions& options,
                        env::Installer& installer) {
  if (fs::is_directory(path) && (fs::exists(path + "/pyvenv.cfg") || fs::exists(path + "/conda-meta") ||
                                 fs::exists(path + "/bin/python3") || fs::exists(path + "/bin/python"))) {
    Lock installed = env::inspect_environment(fs::absolute(path));
    std::erase_if(installed.entries, [](const LockEntry& entry) { return entry.name == "crashbisect"; });
    return {installed};
  }
  PackageList list = env::file_of_revision_name(path)
                         ? read_package_list(env::read_revision_file(path), options)
                         : read_package_list(path, options);
  take_wheel_urls_as_entries(list);
  Sources& sources = recipe.environment.sources;
  // That a lock has only local wheels doesn't rule out an index that the user names.
  if (!list.from_lock || sources.index.empty()) sources.no_index = sources.no_index || list.sources.no_index;
  if (sources.index.empty()) sources.index = list.sources.index;
  append_all(sources.extra_indexes, list.sources.extra_indexes);
  append_all(sources.find_links, list.sources.find_links);
  append_all(sources.channels, list.sources.channels);
  append_all(recipe.environment.build_from_source, list.build_from_source);
  append_all(recipe.environment.notices, list.notices);
  const bool is_exact = list.loose_pip.empty() && list.loose_conda.empty();
  return {{list.python, is_exact ? list.entries : resolve_list(list, path, recipe, installer)},
          list.sources.package_indexes,
          list.unknown_versions,
          list.from_lock};
}

// A package keeps an index of its own, unless the other end has it from elsewhere. Then all are looked in.
void adopt_package_indexes(Sources& sources, const EndEnvironment& end, const EndEnvironment& other) {
  for (const auto& [package, index] : end.package_indexes) {
    const auto theirs = other.package_indexes.find(package);
    if (other.lock.find(package) == nullptr ||
        (theirs != other.package_indexes.end() && theirs->second == index)) {
      sources.package_indexes.emplace(package, index);
    } else {
      append_all(sources.extra_indexes, {index});
    }
  }
}

// The packages of this end become the recipe's, at their versions wherever the resolver allows.
void adopt_packages(EnvironmentSpec& spec, const EndEnvironment& end) {
  for (LockEntry entry : end.lock.entries) {
    if (end.from_lock) entry.hashes.clear();
    if (entry.kind == EntryKind::local) {
      if (std::ranges::count(spec.locals, entry.name, &LockEntry::name) == 0) spec.locals.push_back(entry);
      continue;
    }
    if (entry.name == "python") continue;
    if (entry.kind == EntryKind::wheel && !entry.source.empty()) {
      append_all(spec.pip, {requirement_of(entry)});
      continue;
    }
    append_all(entry.kind == EntryKind::conda ? spec.conda : spec.pip, {entry.name});
    std::erase_if(spec.locked, [&](const LockEntry& old) { return old.name == entry.name; });
    spec.locked.push_back(entry);
  }
}

void set_ends(Recipe& recipe, const AxisId& axis, const std::string& good, const std::string& bad) {
  // --good and --bad have the last word, and so has a --set of one value.
  const auto set = std::ranges::find(recipe.matrix, axis, &AxisSpec::id);
  if (set != recipe.matrix.end() && set->values.size() == 1 && set->origin == "--set") return;
  recipe.good.try_emplace(axis, good);
  recipe.bad.try_emplace(axis, bad);
}

bool is_wheel_file(const LockEntry& entry) {
  return entry.kind == EntryKind::wheel ? !entry.source.empty()
                                        : entry.kind == EntryKind::local && entry.source.ends_with(".whl");
}

// Whether the ends have a package as two builds that releases on an index don't tell apart.
bool are_other_builds(const LockEntry& good, const LockEntry& bad) {
  const auto is_project = [](const LockEntry& entry) {
    return entry.kind == EntryKind::local && !is_wheel_file(entry);
  };
  if (is_project(good) || is_project(bad) ||
      (good.kind == EntryKind::conda) != (bad.kind == EntryKind::conda))
    return false;
  if (is_wheel_file(good) || is_wheel_file(bad)) return good.source != bad.source;
  if (!same_version(good.version, bad.version)) return false;
  if (bad.kind == EntryKind::conda)
    return !good.build.empty() && !bad.build.empty() && good.build != bad.build;
  return !good.hashes.empty() && !bad.hashes.empty() &&
         std::ranges::find_first_of(good.hashes, bad.hashes) == good.hashes.end();
}

// Returns the value that selects it.
std::string add_build(EnvironmentSpec& spec, LockEntry entry) {
  constexpr size_t id_digits = 8;
  if (is_wheel_file(entry)) {
    entry.build = "file." + sha256(entry.source).substr(0, id_digits);
  } else if (entry.kind == EntryKind::wheel) {
    entry.build = entry.hashes.empty()
                      ? "index"
                      : "file." + split(entry.hashes.front(), ':').back().substr(0, id_digits);
  }
  return build_label(spec.builds.emplace_back(std::move(entry)));
}

// Makes an axis of each such package, and takes it out of `good` and `bad`.
void builds_become_axes(Recipe& recipe, Lock& good, Lock& bad) {
  for (const LockEntry& after : std::vector(bad.entries)) {
    const std::string name = normalize_name(after.name);
    const LockEntry* before = good.find(name);
    if (before == nullptr || !are_other_builds(*before, after)) continue;
    const std::string good_value = add_build(recipe.environment, *before);
    set_ends(recipe, AxisId(name), good_value, add_build(recipe.environment, after));
    for (Lock* lock : {&good, &bad})
      std::erase_if(lock->entries,
                    [&](const LockEntry& entry) { return normalize_name(entry.name) == name; });
  }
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
  const bool both = !good.empty() && !bad.empty();
  if (both && minor_of_python(good) != minor_of_python(bad)) {
    set_ends(recipe, "python", minor_of_python(good), minor_of_python(bad));
  } else if (both && good != bad && !is_minor_python(good) && !is_minor_python(bad)) {
    set_ends(recipe, "python", good, bad);
  } else if (recipe.environment.python.empty()) {
    // Conda has every patch release at no extra cost.
    const std::string& python = bad.empty() ? good : bad;
    recipe.environment.python = recipe.environment.conda.empty() ? minor_of_python(python) : python;
  }
}

// Without --bad-env, the bad end of REVISION:FILE is that file as it is now, and else the user's environment.
std::string bad_end_of(const EndSources& ends) {
  if (!ends.bad_env.empty()) return ends.bad_env;
  if (env::file_of_revision_name(ends.good_env)) {
    const fs::path file = fs::path(*env::file_of_revision_name(ends.good_env)).filename();
    const fs::path now = env::read_revision_file(ends.good_env).place.file->folder / file;
    if (fs::exists(now)) return now;
  }
  if (const auto root = env::active_environment()) return *root;
  throw UserError("--good-env needs --bad-env, since no environment is active");
}

void adopt_lists(Plan& plan, const EndSources& ends, const ListOptions& options, env::Installer& installer) {
  Recipe& recipe = plan.recipe;
  EnvironmentSpec& spec = recipe.environment;
  const std::string bad_path = bad_end_of(ends);
  EndEnvironment bad = read_end(bad_path, recipe, options, installer);
  EndEnvironment good =
      ends.good_env.empty() ? EndEnvironment{} : read_end(ends.good_env, recipe, options, installer);
  adopt_package_indexes(spec.sources, bad, good);
  adopt_package_indexes(spec.sources, good, bad);
  adopt_packages(spec, bad);
  // A lock allows many Pythons, and doesn't say which one was used.
  if (good.from_lock && minor_of_python(good.lock.python) == minor_of_python(bad.lock.python) &&
      spec.conda.empty())
    good.lock.python.clear();
  adopt_pythons(recipe, good.lock.python, bad.lock.python);
  if (ends.good_env.empty()) {
    for (const auto& [axis, value] : recipe.good) {
      if (const LockEntry* entry = bad.lock.find(axis.name())) recipe.bad.try_emplace(axis, entry->version);
    }
    return;
  }
  std::vector<std::string> unknown;
  for (const auto& [package, build] : bad.unknown_versions) {
    if (good.unknown_versions.contains(package) && good.unknown_versions.at(package) != build)
      unknown.push_back(package);
  }
  if (!unknown.empty())
    spec.notices.push_back(
        fmt::format("These differ between the ends, but can't be searched without their versions: {}.",
                    join(unknown, ", ")));
  builds_become_axes(recipe, good.lock, bad.lock);
  differences_become_axes(plan, good.lock, bad.lock, OneSided::axis);
  if (recipe.bad.empty()) {
    throw UserError(
        std::string(trim(fmt::format("{} and {} have the same packages, so there is nothing to search. {}",
                                     ends.good_env, bad_path, join(spec.notices, " ")))));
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

std::string minor_of_python(const std::string& python) {
  const std::optional<Version> version = Version::parse(python);
  if (!version || version->release().size() < 2) return python;
  return fmt::format("{}.{}", version->release()[0], version->release()[1]);
}

Point releases_in(const std::string& path, Recipe& recipe, env::Installer& installer) {
  const EndEnvironment end = read_end(path, recipe, {}, installer);
  Point releases;
  if (!end.from_lock && !end.lock.python.empty()) releases["python"] = end.lock.python;
  for (const LockEntry& entry : end.lock.entries) {
    if (entry.kind != EntryKind::local) releases.emplace(AxisId(normalize_name(entry.name)), entry.version);
  }
  return releases;
}

void adopt_end_environments(Plan& plan, const EndSources& ends, const ListOptions& options,
                            env::Installer& installer) {
  const bool lists = !ends.good_env.empty() || !ends.bad_env.empty();
  const bool dates = !ends.good_date.empty() || !ends.bad_date.empty();
  if (lists && dates) throw UserError("give the ends as environments or as dates, not as both");
  if (lists) adopt_lists(plan, ends, options, installer);
  if (dates) adopt_dates(plan, ends, installer);
}

}  // namespace crashbisect::plan

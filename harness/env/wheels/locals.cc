#include "env/wheels/locals.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"
#include "env/cache/layout.h"
#include "env/cache/marks.h"
#include "env/cache/tree.h"
#include "env/installed.h"
#include "env/probe.h"

namespace crashbisect::env {
namespace {

bool has_installed(const std::string& root, const LockEntry& local, const Interpreter& python) {
  const auto theirs = root.empty() ? std::nullopt : probe_interpreter(root + "/bin/python");
  if (!theirs || theirs->abi != python.abi) return false;
  const Inventory inventory = take_inventory(root);
  const Distribution* installed = inventory.find(local.name);
  return installed && entry_of(*installed).kind == EntryKind::local &&
         fs::weakly_canonical(entry_of(*installed).source) == fs::weakly_canonical(local.source);
}

// Calls `visit` with each file that a build may read: not history, environments, or our own results and
// cache.
template <typename Visit>
void for_each_source(const fs::path& project, const Visit& visit) {
  const auto options = fs::directory_options::skip_permission_denied;
  for (auto entry = fs::recursive_directory_iterator(project, options); entry != fs::end(entry); ++entry) {
    const fs::path& path = entry->path();
    if (entry->is_symlink() || entry->is_regular_file()) {
      visit(path);
    } else if (path.filename() == ".git" || path.filename() == "__pycache__" ||
               fs::exists(path / "pyvenv.cfg") || fs::exists(path / "conda-meta") ||
               fs::exists(path / "locks/work") ||
               (entry.depth() == 0 && (path.filename() == "build" || path.filename() == "results" ||
                                       path.filename() == "crashbisect-results"))) {
      entry.disable_recursion_pending();
    }
  }
}

void build_local(const LockEntry& local, const Interpreter& python, const Sources& sources, Toolbox& toolbox,
                 const fs::path& scratch) {
  const ToolResult result = build_project_copy(local, python, sources, toolbox, scratch);
  if (result.ok()) return;
  throw UserError(
      fmt::format("{} can't come along: a copy of {} doesn't build for Python {}. Activate an environment "
                  "that has it installed, or give a wheel of it.\n{}",
                  local.name, local.source, python.version, last_lines(uv_reason(result.errors), 8)));
}

}  // namespace

void copy_project_sources(const fs::path& project, const fs::path& copy) {
  for_each_source(project, [&](const fs::path& file) {
    const fs::path target = copy / file.lexically_relative(project);
    make_folders(target.parent_path());
    if (!fs::is_symlink(file)) {
      fs::copy_file(file, target);
    } else if (fs::exists(file)) {
      fs::create_symlink(fs::canonical(file), target);
    }
  });
}

std::optional<fs::path> wheel_inside(const fs::path& folder) {
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) {
    if (entry.path().extension() == ".whl") return entry.path();
  }
  return std::nullopt;
}

ToolResult build_project_copy(const LockEntry& local, const Interpreter& python, const Sources& sources,
                              Toolbox& toolbox, const fs::path& scratch) {
  fs::path source = local.source;
  if (fs::is_directory(source)) copy_project_sources(local.source, source = scratch / "source");
  ToolCall call = toolbox.uv_call(
      {"build", "--wheel", "--python", python.path, "--out-dir", scratch / "wheel", source}, sources);
  // The copy has no history to take a version from.
  call.variables.try_emplace("SETUPTOOLS_SCM_PRETEND_VERSION", local.version.empty() ? "0" : local.version);
  return run_uv(call, "can't build " + local.source);
}

const LocalWheels::Origin& LocalWheels::origin_of(const LockEntry& local, const Interpreter& python) {
  const std::lock_guard guard(mutex_);
  const std::string key = join({local.source, local.build, python.identity}, "\n");
  if (origins_.contains(key)) return origins_.at(key);
  Origin origin{.stamp = key + shallow_stamp(local.source)};
  const bool is_wheel = local.source.ends_with(".whl") && fs::exists(local.source);
  for (const auto& root :
       is_wheel ? std::vector<std::string>{} : std::vector{local.build, active_environment().value_or("")}) {
    if (origin.installed_in.empty() && has_installed(root, local, python)) origin.installed_in = root;
  }
  if (!origin.installed_in.empty()) {
    origin.stamp =
        key + origin.installed_in +
        tree_stamp(ask_environment(origin.installed_in, {"modules", local.name})[local.name]["site"].text());
  } else if (fs::is_directory(local.source)) {
    for_each_source(local.source,
                    [&](const fs::path& file) { origin.stamp += file.string() + shallow_stamp(file); });
  }
  origin.stamp = cache_key(origin.stamp);
  return origins_[key] = origin;
}

std::string LocalWheels::stamp(const LockEntry& local, const Interpreter& python) {
  return origin_of(local, python).stamp;
}

fs::path LocalWheels::wheel(const LockEntry& local, const Interpreter& python, const Sources& sources) {
  const Origin& origin = origin_of(local, python);
  if (origin.installed_in.empty() && !fs::exists(local.source)) {
    throw UserError(fmt::format("{} can't come along: it was installed from {}, which isn't on this machine",
                                local.name, local.source));
  }
  if (origin.installed_in.empty() && local.source.ends_with(".whl")) return local.source;

  const fs::path cache = toolbox_.options().cache;
  const fs::path folder = cache / cache_folder::local_wheels / origin.stamp;
  const CacheWork work(cache);
  const auto alone = FileLock::acquire(cache_lock_file(cache, origin.stamp), FileLock::Mode::exclusive);
  if (const auto made = wheel_inside(folder)) return *made;
  const fs::path output = work.folder() / "wheel";
  make_folders(output);
  if (!origin.installed_in.empty()) ask_environment(origin.installed_in, {"repack", local.name, output});
  if (!wheel_inside(output)) build_local(local, python, sources, toolbox_, work.folder());
  mark_item(cache, cache_folder::local_wheels, origin.stamp);
  remove_tree(folder);
  fs::rename(output, folder);
  return wheel_inside(folder).value();
}

}  // namespace crashbisect::env

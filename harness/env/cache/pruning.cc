#include "env/cache/pruning.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <limits>

#include "base/interrupt.h"
#include "env/cache/environment_cache.h"
#include "env/cache/layout.h"
#include "env/cache/tree.h"

namespace crashbisect::env {
namespace {

constexpr std::string_view environments_kind = "environments";
constexpr double forever = std::numeric_limits<double>::infinity();

double seconds_since_change(const fs::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? std::difftime(std::time(nullptr), status.st_mtime) : forever;
}

std::vector<fs::path> keyed_items(const fs::path& folder) {
  std::vector<fs::path> items;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) {
    if (!entry.is_symlink() && begins_with_cache_key(entry.path().filename().string()))
      items.push_back(entry.path());
  }
  return items;
}

bool is_our_cache(const fs::path& folder) {
  struct stat status {};
  return stat((folder / "locks").c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_own_folder(const fs::path& folder) {
  struct stat status {};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

// `is_working`: some run is resolving, downloading or building right now.
std::vector<CacheItem> survey_cache(const std::vector<fs::path>& caches, bool is_working) {
  std::vector<CacheItem> items;
  const auto add = [&](std::string_view kind, const fs::path& path, double idle, bool in_use) {
    items.push_back({std::string(kind), path, 0, idle, in_use});
  };
  for (const auto& cache : caches) {
    for (const auto& root : keyed_items(cache / cache_folder::environments)) {
      add(environments_kind, root, seconds_since_change(root / ready_mark),
          !EnvironmentCache::remove_unless_used(root, EnvironmentCache::Removal::pretend));
    }
  }
  // A run reuses its wheels, repositories and interpreters without locking them in between.
  const bool is_running = is_working || std::ranges::any_of(items, &CacheItem::in_use);
  static const std::pair<const char*, const char*> kinds[] = {
      {cache_folder::resolutions, "locks"},          {cache_folder::local_wheels, "built wheels"},
      {cache_folder::commit_wheels, "built wheels"}, {cache_folder::bundles, "replayed bundles"},
      {cache_folder::repositories, "repositories"},  {cache_folder::shared_pythons, "interpreters"}};
  for (const auto& cache : caches) {
    for (const auto& [folder, kind] : kinds) {
      for (const auto& path : keyed_items(cache / folder))
        add(kind, path, seconds_since_change(path), is_running);
    }
    for (const auto& path : keyed_items(cache / cache_folder::scratch))
      add("scratch", path, forever, is_working);
    // Each use of the downloads makes a scratch folder.
    const double idle = seconds_since_change(cache / cache_folder::scratch);
    for (const char* folder : {cache_folder::uv_downloads, cache_folder::conda_downloads}) {
      if (fs::is_directory(fs::symlink_status(cache / folder)))
        add("downloads", cache / folder, idle, is_working);
    }
  }
  return items;
}

// A shared library counts for the item that would be pruned last, since only then is its space freed.
void measure_items(std::vector<CacheItem>& oldest_first) {
  CountedFiles counted;
  for (const bool in_use : {true, false}) {
    for (auto item = oldest_first.rbegin(); item != oldest_first.rend(); ++item) {
      check_interrupt();
      if (item->in_use == in_use) item->bytes = tree_size(item->path, counted);
    }
  }
}

void remove_item(CacheItem& item, const Pruning& pruning) {
  if (pruning.dry_run) {
    item.removed = true;
  } else if (item.kind == environments_kind) {
    item.in_use = !EnvironmentCache::remove_unless_used(item.path, EnvironmentCache::Removal::real);
    item.removed = !item.in_use && !fs::exists(item.path);
  } else {
    // A half-deleted download folder or repository would look complete, so it is renamed before it is
    // deleted.
    const fs::path path = item.path;
    const fs::path cache = item.kind == "downloads" ? path.parent_path() : path.parent_path().parent_path();
    const fs::path renamed = cache / cache_folder::scratch / cache_key(item.path);
    std::error_code failure;
    fs::create_directory(renamed.parent_path(), failure);  // a full disk may refuse
    fs::rename(path, renamed, failure);
    remove_tree(failure ? path : renamed);
    item.removed = !fs::exists(path);
  }
}

}  // namespace

std::vector<CacheItem> prune_cache(const std::string& cache, const Pruning& pruning) {
  if (!is_our_cache(cache)) return {};
  std::vector<fs::path> caches{cache};
  const fs::path public_cache = public_cache_of(cache);
  if (is_own_folder(public_cache)) caches.push_back(public_cache);
  const auto alone = FileLock::try_acquire(cache_work_lock(cache), FileLock::Mode::exclusive);
  std::vector<CacheItem> items = survey_cache(caches, !alone);
  std::ranges::stable_sort(items, std::greater(), &CacheItem::idle_seconds);
  measure_items(items);

  std::uint64_t size = 0;
  for (const auto& item : items) size += item.bytes;
  for (auto& item : items) {
    check_interrupt();
    const bool is_old = pruning.older_than && item.idle_seconds >= *pruning.older_than;
    const bool is_over = pruning.max_size && size > *pruning.max_size;
    if (item.in_use || !(pruning.all || is_old || is_over)) continue;
    remove_item(item, pruning);
    if (item.removed) size -= item.bytes;
  }
  return items;
}

}  // namespace crashbisect::env

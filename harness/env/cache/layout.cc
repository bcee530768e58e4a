#include "env/cache/layout.h"

#include <fmt/format.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "env/cache/marks.h"
#include "env/cache/tree.h"
#include "env/installer.h"

namespace crashbisect::env {
namespace {

constexpr size_t cache_key_length = 20;

fs::path xdg_folder(const std::string& name, const char* below_home) {
  // The XDG specification has relative paths ignored.
  if (const auto set = variable(name); set && set->starts_with('/')) return *set;
  if (const auto home = variable("HOME")) return fs::path(*home) / below_home;
  const passwd* account = getpwuid(geteuid());
  if (!account) throw UserError(fmt::format("there is no home folder: set HOME or {}", name));
  return fs::path(account->pw_dir) / below_home;
}

fs::path scratch_parent(const fs::path& cache) {
  make_folders(cache / cache_folder::scratch);
  return cache / cache_folder::scratch;
}

}  // namespace

std::string cache_key(std::string_view description) {
  return sha256(description).substr(0, cache_key_length);
}

bool is_cache_key(std::string_view name) {
  return name.size() == cache_key_length &&
         name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

fs::path downloads_of(const std::string& tool, const fs::path& cache) {
  return mark_item(cache, cache_folder::downloads, cache_key("downloads of " + tool) + "-" + tool);
}

fs::path cache_lock_file(const fs::path& cache, const std::string& name) {
  make_folders(cache / cache_folder::locks);
  return cache / cache_folder::locks / name;
}

fs::path cache_work_lock(const fs::path& cache) { return cache_lock_file(cache, "work"); }

std::string scratch_prefix() { return cache_key("scratch") + "-"; }

CacheWork::CacheWork(const fs::path& cache)
    : busy_(FileLock::acquire(cache_work_lock(cache), FileLock::Mode::shared)),
      folder_(scratch_parent(cache), scratch_prefix()) {}

fs::path public_cache_of(const fs::path& cache) {
  return fmt::format("/var/tmp/crashbisect-{}-{}", geteuid(),
                     cache_key(fs::weakly_canonical(cache).string()));
}

fs::path reachable_cache(const fs::path& cache) {
  make_folders(cache);
  if (everyone_can_reach(cache)) return cache;
  fs::path public_cache = public_cache_of(cache);
  if (mkdir(public_cache.c_str(), 0755) != 0 && errno != EEXIST)
    throw_errno("can't make " + public_cache.string());
  // Another user could have created this folder first, and we are about to run programs from it.
  struct stat status {};
  if (lstat(public_cache.c_str(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != geteuid()) {
    throw Error(fmt::format("{} is someone else's. Give a --cache that every user can reach.",
                            public_cache.string()));
  }
  fs::permissions(public_cache, fs::perms{0755});
  return public_cache;
}

std::string default_cache_folder() {
  const auto set = variable("CRASHBISECT_CACHE");
  return set ? fs::absolute(*set) : xdg_folder("XDG_CACHE_HOME", ".cache") / "crashbisect";
}

std::string default_tools_folder() {
  const auto set = variable("CRASHBISECT_TOOLS");
  return set ? fs::absolute(*set) : xdg_folder("XDG_DATA_HOME", ".local/share") / "crashbisect/tools";
}

}  // namespace crashbisect::env

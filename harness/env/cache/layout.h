// The cache's folders, keys and lock files.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace crashbisect::env {

namespace cache_folder {
inline constexpr const char* environments = "envs";
inline constexpr const char* resolutions = "resolved";
inline constexpr const char* local_wheels = "local-wheels";
inline constexpr const char* shared_pythons = "shared-pythons";
inline constexpr const char* scratch = "scratch";
inline constexpr const char* downloads = "downloads";
inline constexpr const char* repositories = "repositories";
inline constexpr const char* commit_wheels = "commits";
inline constexpr const char* bundles = "bundles";
inline constexpr const char* locks = "locks";
}  // namespace cache_folder

// Items are named by such keys. marks.h says how `clean` knows that an item is ours.
std::string cache_key(std::string_view description);
bool is_cache_key(std::string_view name);

// Where a tool such as "uv" keeps its downloads. This marks the folder, and the tool makes it.
fs::path downloads_of(const std::string& tool, const fs::path& cache);

// Lock files are never removed, since another run may be waiting on one.
fs::path cache_lock_file(const fs::path& cache, const std::string& name);
// Held shared by whoever reads or adds to the cache's downloads, wheels or scratch space.
fs::path cache_work_lock(const fs::path& cache);

// The name of a scratch folder is this one fixed key and six random letters or digits. So it is known to be
// ours from the moment that it exists, and needs no other mark.
std::string scratch_prefix();

// A scratch folder inside the cache, which `clean` leaves alone while it lives.
class CacheWork {
 public:
  explicit CacheWork(const fs::path& cache);
  [[nodiscard]] const fs::path& folder() const { return folder_.path(); }

 private:
  FileLock busy_;
  TempDir folder_;
};

// The folder that stands in for a cache which other users can't reach. This doesn't create it.
fs::path public_cache_of(const fs::path& cache);
// The cache itself if every user can reach it, else `public_cache_of(cache)`, which is created if need be.
fs::path reachable_cache(const fs::path& cache);

}  // namespace crashbisect::env

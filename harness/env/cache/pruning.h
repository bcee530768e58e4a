// What the cache holds, and pruning it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace crashbisect::env {

struct CacheItem {
  std::string kind{};  // "environments", "downloads", ...
  std::string path{};
  std::uint64_t bytes = 0;
  double idle_seconds = 0;  // since it was last used; infinite for what was left half-made
  bool in_use = false;
  bool removed = false;
};

// With none of the first three set, nothing is removed.
struct Pruning {
  std::optional<double> older_than{};       // seconds
  std::optional<std::uint64_t> max_size{};  // what was used longest ago goes first
  bool all = false;
  bool dry_run = false;  // items are marked as removed, but stay
};

// Every item that was in the cache. It passes over files that crashbisect didn't put there, and spares what a
// run is using.
std::vector<CacheItem> prune_cache(const std::string& cache, const Pruning& pruning);

}  // namespace crashbisect::env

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
  std::string cache{};  // the folder that was asked about, or its stand-in that every user can reach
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

// Every item in the cache that is proved to be ours, as marks.h says. It spares what a run is using.
std::vector<CacheItem> prune_cache(const std::string& cache, const Pruning& pruning);

}  // namespace crashbisect::env

#include <fmt/format.h>

#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/command.h"
#include "env/cache/pruning.h"
#include "env/installer.h"
#include "report/formats/formats.h"

namespace crashbisect::cli {
namespace {

struct CleanFlags {
  std::string cache;
  std::string older_than;
  std::string max_size;
  env::Pruning pruning;
  bool json = false;
};

struct CacheShare {
  long long count = 0;
  std::uint64_t bytes = 0;

  void add(const env::CacheItem& item) {
    ++count;
    bytes += item.bytes;
  }
  [[nodiscard]] std::string text() const { return count_of(count, "item") + ", " + format_size(bytes); }
};

env::Pruning read_pruning(const CleanFlags& flags) {
  env::Pruning pruning = flags.pruning;
  pruning.older_than = parse_duration(flags.older_than);
  pruning.max_size = parse_size(flags.max_size);
  if (!flags.older_than.empty() && !pruning.older_than) {
    throw UserError(fmt::format("--older-than: '{}' isn't a time such as 12h or 30d", flags.older_than));
  }
  if (!flags.max_size.empty() && !pruning.max_size) {
    throw UserError(fmt::format("--max-size: '{}' isn't a size such as 500M or 20G", flags.max_size));
  }
  return pruning;
}

int run_clean(const CleanFlags& flags) {
  const std::string cache = flags.cache.empty() ? env::default_cache_folder() : flags.cache;
  const env::Pruning pruning = read_pruning(flags);
  std::map<std::string, CacheShare> kinds;
  CacheShare before, removed, in_use;
  auto items = nlohmann::ordered_json::array();
  for (const env::CacheItem& item : env::prune_cache(cache, pruning)) {
    kinds[item.kind].add(item);
    before.add(item);
    if (item.removed) removed.add(item);
    if (item.in_use) in_use.add(item);
    items.push_back({{"kind", item.kind},
                     {"path", item.path},
                     {"bytes", item.bytes},
                     {"in_use", item.in_use},
                     {"removed", item.removed}});
  }

  std::string text = fmt::format("{}: {}\n", cache, format_size(before.bytes));
  for (const auto& [kind, share] : kinds) text += fmt::format("  {:<14}{}\n", kind, share.text());
  if (pruning.all || pruning.older_than || pruning.max_size) {
    text += fmt::format("{} {}, leaving {}.\n", pruning.dry_run ? "Would remove" : "Removed", removed.text(),
                        format_size(before.bytes - removed.bytes));
    if (in_use.count > 0) text += fmt::format("Spared, because a run is using them: {}.\n", in_use.text());
  } else if (before.count > 0) {
    text += "Nothing was removed. To prune, give --older-than, --max-size or --all.\n";
  }
  const nlohmann::ordered_json result{{"format", 1},
                                      {"cache", cache},
                                      {"bytes", before.bytes},
                                      {"removed_bytes", removed.bytes},
                                      {"dry_run", pruning.dry_run},
                                      {"items", items}};
  std::fputs((flags.json ? report::json_text(result) : printable(text)).c_str(), stdout);
  return exit_code::ok;
}

}  // namespace

Command clean_command() {
  const auto flags = std::make_shared<CleanFlags>();
  return {.name = "clean",
          .summary = "Show the cache's size, or prune it; what a run is using is spared",
          .examples =
              "  crashbisect clean\n"
              "  crashbisect clean --older-than 30d\n"
              "  crashbisect clean --max-size 20G --dry-run",
          .options = {{"--older-than", "T", "Remove what wasn't used for this long", &flags->older_than},
                      {"--max-size", "SIZE", "Remove what was used longest ago, until the rest fits",
                       &flags->max_size},
                      {"--all", "", "Remove everything", &flags->pruning.all},
                      {"--dry-run", "", "Only say what would be removed", &flags->pruning.dry_run},
                      {"--cache", "DIR", "The cache", &flags->cache},
                      {"--json", "", "Print the result as JSON", &flags->json}},
          .run = [flags] { return run_clean(*flags); }};
}

}  // namespace crashbisect::cli

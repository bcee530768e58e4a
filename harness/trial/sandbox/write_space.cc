#include "trial/sandbox/write_space.h"

#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/units.h"
#include "trial/sandbox/file_view.h"
#include "trial/worker/resources.h"

namespace crashbisect::trial {
namespace {

constexpr double shortest_check_interval = 0.1;
// Between two measurements, this many times as long passes as the last one took.
constexpr double rest_after_check = 50;

struct SpaceUsed {
  std::uint64_t bytes = 0;
  std::uint64_t largest_bytes = 0;
  std::string largest_file{};
  std::set<ino_t> counted{};

  void add(const std::string& path, const struct stat& status) {
    if (status.st_nlink != 1 && !counted.insert(status.st_ino).second) return;
    const std::uint64_t size = status.st_blocks * S_BLKSIZE;
    bytes += size;
    if (size > largest_bytes) std::tie(largest_bytes, largest_file) = std::tie(size, path);
  }
};

SpaceUsed space_used(const std::vector<std::string>& folders, const std::vector<pid_t>& processes) {
  SpaceUsed used;
  std::error_code gone;
  struct stat status {};
  for (const std::string& folder : folders) {
    for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, gone),
         end;
         entry != end; entry.increment(gone)) {
      if (lstat(entry->path().c_str(), &status) == 0) used.add(entry->path(), status);
    }
  }
  for (const pid_t process : processes) {
    for (fs::directory_iterator open(fmt::format("/proc/{}/fd", process), gone), end; open != end;
         open.increment(gone)) {
      const std::string path = read_link(open->path());
      const bool is_ours =
          std::ranges::any_of(folders, [&](const std::string& folder) { return lies_in(path, folder); });
      if (is_ours && stat(open->path().c_str(), &status) == 0 && status.st_nlink == 0) used.add(path, status);
    }
  }
  return used;
}

}  // namespace

fs::path place_for_writes(const Protection& protection, const std::optional<Account>& account) {
  std::vector<fs::path> places = temporary_places();
  // A job may move a file into a kept folder, which works only within one file system.
  places.insert(protection.kept_paths.empty() ? places.end() : places.begin(), protection.scratch);
  std::erase_if(places, [&](const fs::path& place) {
    return access(place.c_str(), W_OK | X_OK) != 0 || (account && !is_open_to_all(place));
  });
  if (places.empty())
    throw Error("no temporary folder here can hold what a trial writes; set TMPDIR to one that can");
  const auto on_disk = std::ranges::find_if(places, [](const fs::path& place) {
    struct statfs system {};
    return statfs(place.c_str(), &system) == 0 && system.f_type != TMPFS_MAGIC &&
           system.f_type != RAMFS_MAGIC && (system.f_flags & ST_NOEXEC) == 0;
  });
  return fs::canonical(on_disk != places.end() ? *on_disk : places.front());
}

WriteLimit::WriteLimit(const Protection& protection, std::vector<std::string> folders)
    : folders_(std::move(folders)),
      limit_(protection.write_limit > 0
                 ? protection.write_limit
                 : fs::space(folders_.front()).available / 2 / std::max(protection.trials_at_once, 1)),
      at_start_(space_used(folders_, {}).bytes),
      next_check_(monotonic_seconds() + shortest_check_interval) {}

std::optional<std::string> WriteLimit::check(const std::function<std::vector<pid_t>()>& processes) {
  const double start = monotonic_seconds();
  if (start < next_check_) return std::nullopt;
  const SpaceUsed used = space_used(folders_, processes());
  const double end = monotonic_seconds();
  next_check_ = end + std::max(shortest_check_interval, rest_after_check * (end - start));
  return used.bytes > at_start_ + limit_ ? std::optional(used.largest_file) : std::nullopt;
}

Refusal WriteLimit::refusal(const std::string& largest_file) const {
  return {RefusalKind::write_limit,
          fmt::format("a trial needs more than the {} that it may write under {}; its largest file is {}",
                      format_size(limit_), fs::path(folders_.front()).parent_path().string(), largest_file)};
}

}  // namespace crashbisect::trial

#include "inspect/frame_cache.h"

#include <fmt/format.h>
#include <sys/stat.h>

namespace crashbisect::inspect {

FrameCache::FramesByOffset* FrameCache::frames_of(const std::string& path) {
  constexpr size_t most_files = 1000;
  struct stat file {};
  if (!path.starts_with('/') || stat(path.c_str(), &file) != 0) return nullptr;
  if (by_file_.size() > most_files) by_file_.clear();
  return &by_file_[fmt::format("{} {} {} {}.{} {}", file.st_dev, file.st_ino, file.st_size,
                               file.st_ctim.tv_sec, file.st_ctim.tv_nsec, path)];
}

}  // namespace crashbisect::inspect

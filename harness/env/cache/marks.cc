#include "env/cache/marks.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/error.h"
#include "env/cache/unmarked_items.h"

namespace crashbisect::env {
namespace {

constexpr const char* marks_folder = ".crashbisect-marks";
constexpr const char* marks_notice = "README";

fs::path mark_of(const fs::path& item) {
  const fs::path folder = item.parent_path();
  return folder.parent_path() / marks_folder / (folder.filename().string() + "." + item.filename().string());
}

}  // namespace

fs::path mark_item(const fs::path& cache, const char* folder, const std::string& name) {
  fs::path item = cache / folder / name;
  make_folders(item.parent_path());
  const fs::path mark = mark_of(item);
  if (access(mark.c_str(), F_OK) == 0) return item;
  if (!time_of_first_mark(cache)) {
    write_file(cache / marks_folder / marks_notice,
               "Each file here names something that crashbisect made, and that `crashbisect clean` may "
               "remove.\n");
  }
  if (!Descriptor(open(mark.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666)))
    throw_errno("cannot write " + mark.string());
  return item;
}

void unmark_removed_item(const fs::path& item) {
  std::error_code ignored;
  if (fs::symlink_status(item, ignored).type() == fs::file_type::not_found) unlink(mark_of(item).c_str());
}

bool is_our_item(const fs::path& item) {
  std::error_code ignored;
  if (fs::is_symlink(item, ignored)) return false;
  return fs::is_regular_file(mark_of(item), ignored) || content_proves_ours(item);
}

std::optional<fs::file_time_type> time_of_first_mark(const fs::path& cache) {
  std::error_code missing;
  const fs::file_time_type time = fs::last_write_time(cache / marks_folder / marks_notice, missing);
  return missing ? std::nullopt : std::optional(time);
}

}  // namespace crashbisect::env

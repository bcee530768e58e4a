#include "base/files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/error.h"
#include "base/interrupt.h"

namespace crashbisect::inline base {
namespace {

void make_removable(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::is_directory(fs::symlink_status(folder, ignored))) return;
  fs::permissions(folder, fs::perms::owner_all, fs::perm_options::add, ignored);
  for (fs::directory_iterator entry(folder, ignored), end; entry != end; entry.increment(ignored)) {
    make_removable(entry->path());
  }
}

}  // namespace

std::optional<std::string> try_read_file(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return std::nullopt;
  std::string content;
  std::array<char, 65536> buffer;
  while (const ssize_t count = ::read(file.get(), buffer.data(), buffer.size())) {
    if (count > 0) content.append(buffer.data(), static_cast<size_t>(count));
    if (count < 0 && errno != EINTR) return std::nullopt;
  }
  return content;
}

std::string read_file(const fs::path& path) {
  std::optional<std::string> content = try_read_file(path);
  if (!content) throw_errno(fmt::format("cannot read {}", path.string()));
  return std::move(*content);
}

void write_file(const fs::path& path, std::string_view content) {
  if (path.has_parent_path()) make_folders(path.parent_path());
  // A device or a pipe, such as /dev/stdout, must be written to and not replaced.
  std::error_code ignored;
  const bool in_place = fs::is_other(path, ignored) || fs::is_symlink(path, ignored);
  const std::string draft =
      in_place ? path.string() : fmt::format("{}.{}.part", path.string(), syscall(SYS_gettid));
  const Descriptor file(::open(draft.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (file && write_all(file.get(), content) && (in_place || std::rename(draft.c_str(), path.c_str()) == 0))
    return;
  const int cause = errno;
  if (!in_place) ::unlink(draft.c_str());
  errno = cause;
  throw_errno(fmt::format("cannot write {}", path.string()));
}

void make_folders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw Error(fmt::format("cannot make the folder {}: {}", path.string(), error.message()));
}

void remove_tree(const fs::path& path) noexcept {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error) return;
  make_removable(path);
  fs::remove_all(path, error);
}

TempDir::TempDir(const fs::path& parent, std::string_view prefix) {
  make_folders(parent);
  std::string name = (parent / fmt::format("{}XXXXXX", prefix)).string();
  if (mkdtemp(name.data()) == nullptr)
    throw_errno(fmt::format("cannot make a folder in {}", parent.string()));
  path_ = name;
}

TempDir::~TempDir() {
  if (!path_.empty()) remove_tree(path_);
}

static bool means_no_locks(int error) { return error == ENOSYS || error == ENOLCK || error == EOPNOTSUPP; }

bool lacks_locks(const fs::path& file) {
  const Descriptor opened(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  return opened && flock(opened.get(), LOCK_SH | LOCK_NB) != 0 && means_no_locks(errno);
}

// Opens a file in memory that stands for `path`, and that can be locked.
static Descriptor lock_within_process(const fs::path& path) {
  static std::mutex mutex;
  static std::map<fs::path, Descriptor> stand_ins;
  const std::lock_guard guard(mutex);
  if (stand_ins.empty()) {
    fmt::print(stderr, "crashbisect: the file system of {} has no locks, so use it for one run at a time.\n",
               path.parent_path().string());
  }
  Descriptor& stand_in = stand_ins[fs::absolute(path)];
  if (!stand_in) stand_in = Descriptor(memfd_create("lock", MFD_CLOEXEC));
  return Descriptor(::open(fmt::format("/proc/self/fd/{}", stand_in.get()).c_str(), O_RDWR | O_CLOEXEC));
}

std::optional<FileLock> FileLock::try_acquire(const fs::path& path, Mode mode) {
  if (path.has_parent_path()) make_folders(path.parent_path());
  Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file) throw_errno(fmt::format("cannot open the lock {}", path.string()));
  const int operation = (mode == Mode::shared ? LOCK_SH : LOCK_EX) | LOCK_NB;
  int result = flock(file.get(), operation);
  if (result != 0 && means_no_locks(errno)) {
    file = lock_within_process(path);
    result = flock(file.get(), operation);
  }
  if (result == 0) return FileLock(std::move(file));
  if (errno != EWOULDBLOCK && errno != EINTR) throw_errno(fmt::format("cannot lock {}", path.string()));
  return std::nullopt;
}

FileLock FileLock::acquire(const fs::path& path, Mode mode) {
  constexpr useconds_t retry_microseconds = 10'000;
  for (;; usleep(retry_microseconds)) {
    if (std::optional<FileLock> lock = try_acquire(path, mode)) return std::move(*lock);
    check_interrupt();
  }
}

std::string_view embedded_file(std::string_view name) {
  const auto files = embedded_files();
  const auto file = std::ranges::find(files, name, &EmbeddedFile::name);
  invariant(file != files.end(), name);
  return file->content;
}

}  // namespace crashbisect::inline base

#include "trial/executor/spool.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {
namespace {

std::string boot_id() { return inspect::kernel_file("/proc/sys/kernel/random/boot_id"); }

}  // namespace

Descriptor Spool::create() const {
  for (const char* box : {"queue", "taken", "cancel", "done"}) {
    if (mkdir(path(box).c_str(), 0700) != 0) throw_errno("cannot make the folder " + path(box).string());
  }
  put("heartbeat", "0");
  Descriptor lock(open(path("engine").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  // Where the file system has no locks, the file stays empty and only the heartbeat shows that the engine
  // lives.
  if (!lock || (flock(lock.get(), LOCK_EX | LOCK_NB) == 0 && !write_all(lock.get(), boot_id()))) {
    throw_errno("cannot write " + path("engine").string());
  }
  return lock;
}

void Spool::put(const std::string& name, std::string_view content) const {
  std::string draft = path("draft-XXXXXX");
  Descriptor file(mkostemp(draft.data(), O_CLOEXEC));
  // A file server may report a full disk only when the data is sent.
  const bool written = file && write_all(file.get(), content) && close(dup(file.get())) == 0;
  const int cause = errno;
  file.close();
  if (written && std::rename(draft.c_str(), path(name).c_str()) == 0) return;
  const int reported = written ? errno : cause;
  unlink(draft.c_str());
  errno = reported;
  throw_errno("cannot write " + path(name).string());
}

bool Spool::remove(const std::string& name) const { return unlink(path(name).c_str()) == 0; }

std::vector<std::string> Spool::list(const std::string& box) const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path(box), error), end; entry != end; entry.increment(error)) {
    // NFS keeps a removed file that is still open under a hidden name.
    if (std::string name = entry->path().filename(); !name.starts_with('.')) names.push_back(std::move(name));
  }
  std::sort(names.begin(), names.end());
  return names;
}

std::optional<bool> Spool::engine_lives() const {
  const std::string machine = try_read_file(path("engine")).value_or("");
  if (machine.empty() || machine != boot_id()) return std::nullopt;
  const Descriptor lock(open(path("engine").c_str(), O_RDONLY | O_CLOEXEC));
  if (lock && flock(lock.get(), LOCK_SH | LOCK_NB) == 0) return false;
  return errno == EWOULDBLOCK ? std::optional(true) : std::nullopt;
}

}  // namespace crashbisect::trial

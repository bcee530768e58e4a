#include "trial/watch/output_tail.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {
namespace {

struct stat status_of_stream(int descriptor) {
  struct stat status {};
  fstat(descriptor, &status);
  return status;
}

// The stream may be in non-blocking mode, which is not ours to change.
bool write_patiently(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count < 0 && errno != EAGAIN && errno != EINTR) return false;
    pollfd room{descriptor, POLLOUT, 0};
    if (count < 0) poll(&room, 1, -1);
    if (count > 0) bytes.remove_prefix(count);
  }
  return true;
}

}  // namespace

struct OutputTail::Ring {
  std::atomic<std::uint64_t> total;
  std::atomic<bool> writing;
  std::array<char, size> bytes;
};

OutputTail::OutputTail(int stream) : stream_(stream) {
  const struct stat status = status_of_stream(stream);
  if (S_ISREG(status.st_mode)) {
    file_ = Descriptor(open(fmt::format("/proc/self/fd/{}", stream).c_str(), O_RDONLY | O_CLOEXEC));
    file_start_ = status.st_size;
  }
  const bool is_terminal = isatty(stream) != 0;
  if (!S_ISFIFO(status.st_mode) && !S_ISSOCK(status.st_mode) && !is_terminal) return;
  void* shared = mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw_errno("cannot keep the job's output");
  ring_ = static_cast<Ring*>(shared);
  if (is_terminal) return;
  Pipe pipe = make_pipe();
  relay_ = fork();
  if (relay_ < 0) throw_errno("cannot start a process");
  if (relay_ == 0) pass_on(pipe.read.get());
  pipe_ = std::move(pipe.write);
}

OutputTail::~OutputTail() {
  if (ring_ != nullptr) munmap(ring_, sizeof(Ring));
}

// When the reader is gone it ends too, and so the job gets its SIGPIPE.
void OutputTail::pass_on(int source) const {
  setsid();
  prctl(PR_SET_NAME, "output-relay");
  // A reader waits for every process that holds its pipe open.
  for (const int descriptor : inspect::open_descriptors()) {
    if (descriptor != source && descriptor != stream_) close(descriptor);
  }
  while (true) {
    const size_t at = ring_->total % size;
    const ssize_t count = read(source, &ring_->bytes[at], std::min(size - at, size / 4));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) _exit(0);
    ring_->writing = true;
    ring_->total += count;
    if (!write_patiently(stream_, {&ring_->bytes[at], static_cast<size_t>(count)})) _exit(0);
    ring_->writing = false;
  }
}

void OutputTail::keep_terminal_output(std::string_view bytes) {
  if (ring_ == nullptr) return;
  while (!bytes.empty()) {
    const size_t at = ring_->total % size;
    const size_t count = bytes.copy(&ring_->bytes[at], std::min(size - at, size / 4));
    ring_->total += count;
    bytes.remove_prefix(count);
  }
}

std::uint64_t OutputTail::progress() const {
  const std::uint64_t copied = ring_ != nullptr ? ring_->total.load() : 0;
  if (relay_ != 0) return copied;
  const struct stat status = status_of_stream(stream_);
  return copied + status.st_size + status.st_mtime;
}

// A process that the job leaves behind may keep the pipe open, or go on writing.
void OutputTail::drain() const {
  constexpr std::uint64_t largest_pipe = 1 << 20;
  constexpr int most_idle_waits = 250;
  if (relay_ == 0) return;
  const std::uint64_t enough = ring_->total + largest_pipe + size;
  for (int idle_waits = 0; idle_waits < most_idle_waits && ring_->total < enough; usleep(2000)) {
    const auto status = inspect::task_status(relay_);
    if (!status || status->dead) return;
    if (!ring_->writing) ++idle_waits;
  }
}

std::string OutputTail::text() const {
  // The rest of the ring may be being written.
  constexpr std::uint64_t kept = size / 4 * 3;
  std::uint64_t total = 0;
  std::string text;
  if (ring_ != nullptr) {
    total = ring_->total;
    for (std::uint64_t at = total - std::min(total, kept); at < total; ++at) text += ring_->bytes[at % size];
  } else if (file_) {
    const std::uint64_t end = status_of_stream(file_.get()).st_size;
    total = end >= file_start_ ? end - file_start_ : end;
    text.resize(std::min(total, kept));
    text.resize(std::max<ssize_t>(
        0, pread(file_.get(), text.data(), text.size(), static_cast<off_t>(end - text.size()))));
  }
  // Masking wouldn't recognize half of a secret.
  if (total > kept) text.erase(0, text.find_first_of("\n\r"));
  return valid_utf8(text);
}

bool is_same_file(int one, int other) {
  const struct stat first = status_of_stream(one), second = status_of_stream(other);
  return first.st_ino == second.st_ino && first.st_dev == second.st_dev;
}

}  // namespace crashbisect::trial

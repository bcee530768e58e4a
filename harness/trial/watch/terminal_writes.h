// Copies the errors that a job writes to our terminal, without standing between the two.
//
// A pseudo-terminal of ours would change what the job sees: its modes, its foreground group, and the order of
// its output and the user's typing. So the job keeps the real terminal, and a seccomp filter holds each write
// to its standard error while we read the bytes from its memory. Then the write goes on unchanged. Standard
// output is left alone: it holds no message of an abort, and may carry a job's data at full speed.
//
// A filter can't be removed, and a write fails once nobody answers for it. So a process named "output-relay"
// answers from the moment that we end or are killed, until the last process of the job has ended.
#pragma once

#include <sys/types.h>

#include <functional>
#include <mutex>
#include <string_view>
#include <thread>

#include "base/descriptor.h"
#include "trial/sandbox/notifications.h"

namespace crashbisect::trial {

class TerminalWrites {
 public:
  using Keep = std::function<void(std::string_view bytes)>;

  // Whether the kernel has all that this takes. A sandbox may still refuse, and then nothing is copied.
  static bool is_supported();

  // Of a long write, only the last `most_bytes` are copied. For a process of one thread, with its signals
  // blocked.
  TerminalWrites(Keep keep, size_t most_bytes);
  TerminalWrites(const TerminalWrites&) = delete;
  TerminalWrites& operator=(const TerminalWrites&) = delete;
  ~TerminalWrites();

  // Called in the job's process, between its fork and its exec.
  void filter_this_process() const;
  // Called in ours after that fork. From now on `keep` is called on another thread.
  void start();
  // Waits until `keep` has had every write that was let through.
  void drain();
  [[nodiscard]] pid_t relay() const { return relay_; }

 private:
  [[noreturn]] void answer_after_us(int lifeline) const;
  void copy_writes();

  Keep keep_;
  size_t most_bytes_;
  // The job sends the filter's descriptor through these two, once for us and once for the relay.
  Descriptor sender_;
  Descriptor receiver_;
  Descriptor lifeline_;              // the relay takes over when this closes
  Pipe stop_ = make_pipe();          // our thread ends when this closes
  notify::Request* held_ = nullptr;  // the write that is being answered; shared with the relay
  pid_t relay_ = 0;
  std::mutex copying_;
  std::thread thread_;
};

}  // namespace crashbisect::trial

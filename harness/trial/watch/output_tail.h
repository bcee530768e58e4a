// The end of what a watched job writes to one of our own streams.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace crashbisect::trial {

// The job gets a terminal or a file as it is. A file's end is read back, and TerminalWrites copies what goes
// to a terminal. A pipe or a socket gets the job's output through a process that outlives us, so that our
// death can't break it.
class OutputTail {
 public:
  static constexpr size_t size = size_t{256} << 10;

  // For a process of one thread, with its signals blocked.
  explicit OutputTail(int stream);
  OutputTail(const OutputTail&) = delete;
  OutputTail& operator=(const OutputTail&) = delete;
  ~OutputTail();

  // What the job is to write to.
  [[nodiscard]] int job_end() const { return pipe_ ? pipe_.get() : stream_; }
  void close_job_end() { pipe_.close(); }
  // The process that passes the output on, or 0.
  [[nodiscard]] pid_t relay() const { return relay_; }
  // Changes when the job writes; on a terminal whose output isn't copied, up to eight seconds later.
  [[nodiscard]] std::uint64_t progress() const;
  // Waits until what the job wrote has been passed on.
  void drain() const;
  // Takes a copy of what the job wrote, if the stream is a terminal. One thread may call it beside the
  // others.
  void keep_terminal_output(std::string_view bytes);
  // Whole lines of valid UTF-8.
  [[nodiscard]] std::string text() const;

 private:
  struct Ring;
  [[noreturn]] void pass_on(int source) const;

  int stream_;
  Descriptor file_;
  std::uint64_t file_start_ = 0;
  Descriptor pipe_;
  Ring* ring_ = nullptr;  // for a pipe, a socket or a terminal; shared with the relay
  pid_t relay_ = 0;
};

bool is_same_file(int one, int other);

}  // namespace crashbisect::trial

// What the kernel enforces for a trial: the seccomp filter that brings its system calls to the worker, and,
// where the kernel has Landlock, a ban on writing anywhere else than where the worker would send it.
#pragma once

#include <linux/filter.h>

#include <string>
#include <vector>

#include "base/descriptor.h"

namespace crashbisect::trial {

// How the worker hears of a call: as the job's tracer, or from a descriptor that the filter gives.
enum class Interception { traced, notified };
enum class WatchedCalls { connections, all };

class CallFilter {
 public:
  // With WatchedCalls::all, only what is below the `writable` folders can be written.
  CallFilter(Interception interception, WatchedCalls watched, const std::vector<std::string>& writable);

  // For ProcessSpec::exec: puts this process under the filter, and starts the program. A notified filter's
  // descriptor is sent to `socket` first.
  [[nodiscard]] int exec(const char* program, char** arguments, char** variables, int socket) const;
  // Why this machine can't install such a filter, or "".
  [[nodiscard]] static std::string obstacle(Interception interception);

 private:
  // Returns what seccomp(2) does.
  [[nodiscard]] int install() const;

  Interception interception_;
  std::vector<sock_filter> program_;
  Descriptor write_rules_;
};

// A program for another processor, such as a 32-bit one, has other system calls. A tracer gets this as the
// event's message for each of them, and a notification names the processor.
inline constexpr unsigned foreign_call_message = 1;

}  // namespace crashbisect::trial

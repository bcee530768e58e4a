// The local executor's end of one worker.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>

#include "base/descriptor.h"
#include "trial/worker/channel.h"

namespace crashbisect::trial {

class WorkerProcess {
 public:
  // Throws Error if it can't be started.
  explicit WorkerProcess(const std::string& program);
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess();

  [[nodiscard]] int descriptor() const { return socket_.get(); }
  // Doesn't fail if the worker is gone; `receive` reports that.
  void send(std::string_view line);
  // Call when the descriptor is readable. False once the worker, and so its trial, has ended.
  bool receive() { return lines_.fill(socket_.get()); }
  std::optional<std::string> next_line() { return lines_.next(); }

  // Tells it to end. It takes no more requests.
  void dismiss();
  [[nodiscard]] bool dismissed() const { return dismissed_; }
  // Waits for its end until this time of monotonic_seconds, and says how it ended.
  std::string reap(double deadline);

 private:
  Descriptor socket_;
  pid_t pid_ = 0;
  LineReader lines_;
  bool dismissed_ = false;
};

// Nothing if the child is still running at this time of monotonic_seconds.
std::optional<int> reap_child(pid_t child, double deadline);

}  // namespace crashbisect::trial

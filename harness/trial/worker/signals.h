// A worker's signals, as something to wait for beside its descriptors.
#pragma once

#include <utility>

#include "base/descriptor.h"

namespace crashbisect::trial {

// Blocks SIGCHLD, SIGCONT and the signals that ask a process to end, for good. For a process of one thread.
class WorkerSignals {
 public:
  WorkerSignals();

  // Readable when `take` has something to take.
  [[nodiscard]] int descriptor() const { return descriptor_.get(); }
  void take();
  // Takes signals once one has arrived, `other` is readable or the time is up. Negative seconds are forever.
  void wait(double seconds, int other = -1);

  // The signal that asked us to end, or 0.
  [[nodiscard]] int stop_signal() const { return stop_signal_; }
  // Whether SIGCONT came since the last call.
  bool was_continued() { return std::exchange(continued_, false); }

 private:
  Descriptor descriptor_;
  int stop_signal_ = 0;
  bool continued_ = false;
};

// A timeout for poll(2), rounded up. Negative seconds are forever.
int poll_timeout(double seconds);

}  // namespace crashbisect::trial

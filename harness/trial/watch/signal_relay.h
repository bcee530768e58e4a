// Passes the signals that we get on to a watched job, unless it got them too. It shares our process group, so
// it does get those of a terminal, and those that are sent to the group or to each process.
#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include <csignal>
#include <deque>
#include <map>
#include <utility>

#include "base/descriptor.h"

namespace crashbisect::trial {

class SignalRelay {
 public:
  // Asks a watcher for the job's stacks. It is the one signal that isn't passed on.
  static int request_signal() { return SIGRTMAX - 1; }

  // Blocks all signals, for good.
  SignalRelay();
  // Between fork and exec: the job starts with the signals as we were given them.
  void restore() const;

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }
  // Reads the signals that have arrived, and passes on those that are due.
  void take(pid_t job, double now);
  // The job's main process is receiving a signal that we didn't send.
  void job_received(int signal, double now) { received_[signal] = now; }
  // Stops us too if we were told to, so that the shell takes the terminal back. Returns when we go on.
  void job_is_stopped(double now);

  [[nodiscard]] bool has_waiting_signals() const { return !waiting_.empty(); }
  bool was_asked_for_stacks() { return std::exchange(asked_, false); }

 private:
  struct Arrival {
    int signal = 0;
    double time = 0;
  };
  void arrived(const signalfd_siginfo& info, double now);

  sigset_t mask_before_{};
  struct sigaction sigchld_before_ {};
  Descriptor descriptor_;
  std::deque<Arrival> waiting_;
  std::map<int, double> received_;
  Arrival stop_;
  bool asked_ = false;
};

// Ends this process as one with that wait status did.
[[noreturn]] void end_like(int status);

}  // namespace crashbisect::trial

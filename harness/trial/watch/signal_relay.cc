#include "trial/watch/signal_relay.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"

namespace crashbisect::trial {
namespace {

// How long we wait to see whether the job gets the same signal, and how much earlier it may have got it.
constexpr double forwarding_delay = 0.1;
constexpr double same_signal_window = 1;
// The job's handler may first put the terminal back.
constexpr double stop_patience = 5;

void raise_unblocked(int signal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, signal);
  std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &set, nullptr);
  sigprocmask(SIG_BLOCK, &set, nullptr);
}

}  // namespace

SignalRelay::SignalRelay() {
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &mask_before_);
  const struct sigaction standard {};
  sigaction(SIGCHLD, &standard, &sigchld_before_);
  descriptor_ = Descriptor(signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!descriptor_) throw_errno("can't watch signals");
}

void SignalRelay::restore() const {
  sigaction(SIGCHLD, &sigchld_before_, nullptr);
  sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

void SignalRelay::arrived(const signalfd_siginfo& info, double now) {
  const int signal = static_cast<int>(info.ssi_signo);
  if (signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU) stop_ = {signal, now};
  if (signal == SIGCONT) stop_ = {};
  asked_ |= signal == request_signal();
  const bool is_ours =
      signal == SIGCHLD || signal == request_signal() || static_cast<pid_t>(info.ssi_pid) == getpid();
  // A terminal that hangs up tells only the leader of its session.
  const bool is_hang_up = (signal == SIGHUP || signal == SIGCONT) && getsid(0) == getpid();
  const bool from_terminal = info.ssi_code == SI_KERNEL && signal != SIGALRM && !is_hang_up;
  if (!is_ours && !from_terminal) waiting_.push_back({signal, now});
}

void SignalRelay::take(pid_t job, double now) {
  for (signalfd_siginfo info{}; read(descriptor_.get(), &info, sizeof(info)) == sizeof(info);)
    arrived(info, now);
  for (; !waiting_.empty() && now >= waiting_.front().time + forwarding_delay; waiting_.pop_front()) {
    const auto [signal, time] = waiting_.front();
    const auto received = received_.extract(signal);
    if (!received || received.mapped() < time - same_signal_window) kill(job, signal);
  }
}

void SignalRelay::job_is_stopped(double now) {
  const Arrival stop = std::exchange(stop_, {});
  if (stop.signal == 0 || now > stop.time + stop_patience) return;
  std::erase_if(waiting_, [&](const Arrival& waiting) { return waiting.signal == stop.signal; });
  raise_unblocked(stop.signal);
}

void end_like(int status) {
  std::fflush(nullptr);
  if (!WIFSIGNALED(status)) _exit(WEXITSTATUS(status));
  prctl(PR_SET_DUMPABLE, 0);  // a core of ours would replace the job's
  raise_unblocked(WTERMSIG(status));
  _exit(128 + WTERMSIG(status));
}

}  // namespace crashbisect::trial

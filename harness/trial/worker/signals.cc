#include "trial/worker/signals.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <csignal>

#include "base/error.h"

namespace crashbisect::trial {

WorkerSignals::WorkerSignals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : {SIGCHLD, SIGCONT, SIGTERM, SIGINT, SIGHUP}) sigaddset(&set, number);
  sigprocmask(SIG_BLOCK, &set, nullptr);
  // Were it inherited as ignored, children would leave no status.
  std::signal(SIGCHLD, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  descriptor_ = Descriptor(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!descriptor_) throw_errno("can't watch signals");
}

void WorkerSignals::take() {
  std::array<signalfd_siginfo, 8> arrived;
  const ssize_t bytes = read(descriptor_.get(), arrived.data(), sizeof(arrived));
  for (size_t i = 0; bytes > 0 && i < bytes / sizeof(signalfd_siginfo); ++i) {
    const int number = static_cast<int>(arrived[i].ssi_signo);
    if (number == SIGCONT) {
      continued_ = true;
    } else if (number != SIGCHLD) {
      stop_signal_ = number;
    }
  }
}

void WorkerSignals::wait(double seconds, int other) {
  std::array<pollfd, 2> watched{{{descriptor_.get(), POLLIN, 0}, {other, POLLIN, 0}}};
  poll(watched.data(), watched.size(), poll_timeout(seconds));
  if (watched[0].revents != 0) take();
}

int poll_timeout(double seconds) {
  constexpr double day = 86400;  // keeps the milliseconds within an int
  return seconds < 0 ? -1 : static_cast<int>(std::ceil(std::min(seconds, day) * 1000));
}

}  // namespace crashbisect::trial

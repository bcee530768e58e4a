#include "base/interrupt.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <string_view>

#include "base/error.h"

namespace crashbisect::inline base {
namespace {

std::atomic<int> arrived_signal{0};
thread_local std::function<bool()> is_abandoned;

}  // namespace

void catch_interrupts() {
  struct sigaction action {};
  action.sa_handler = [](int signal) {
    constexpr std::string_view answer = "\nStopping.\n";
    const int saved_errno = errno;
    if (arrived_signal.exchange(signal) == 0 && signal == SIGINT)
      (void)!write(STDERR_FILENO, answer.data(), answer.size());
    errno = saved_errno;
  };
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction previous {};
    sigaction(signal, &action, &previous);
    // Under nohup SIGHUP is already ignored, and must stay so.
    if (signal == SIGHUP && previous.sa_handler == SIG_IGN) sigaction(signal, &previous, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

int interrupt_signal() { return arrived_signal; }

void check_interrupt() {
  if (arrived_signal != 0) throw Interrupted(arrived_signal);
  if (is_abandoned && is_abandoned()) throw Interrupted(0);
}

AbandonScope::AbandonScope(std::function<bool()> abandoned) { is_abandoned = std::move(abandoned); }

AbandonScope::~AbandonScope() { is_abandoned = nullptr; }

}  // namespace crashbisect::inline base

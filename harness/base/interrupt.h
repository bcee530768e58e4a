// Turns Ctrl-C into a flag that every long wait checks.
#pragma once

#include <functional>

namespace crashbisect::inline base {

// From here on SIGINT, SIGTERM and SIGHUP set the flag, and SIGPIPE is ignored. Ctrl-C is answered at once.
void catch_interrupts();
// The signal that arrived, or 0.
int interrupt_signal();
// Throws Interrupted if a signal arrived, or if this thread's work was abandoned.
void check_interrupt();

// While it lives, check_interrupt on this thread also throws once `abandoned` returns true.
class AbandonScope {
 public:
  explicit AbandonScope(std::function<bool()> abandoned);
  AbandonScope(const AbandonScope&) = delete;
  AbandonScope& operator=(const AbandonScope&) = delete;
  ~AbandonScope();
};

}  // namespace crashbisect::inline base

#include "trial/worker/children.h"

#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <set>

#include "base/clock.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {
namespace {

// A thread that waits for a driver or a file server can't stop; the others' stacks shouldn't wait long.
constexpr double halt_patience = 2;
// Giving back hundreds of gigabytes, or a GPU's context, takes a dying process this long.
constexpr double kill_patience = 60;

std::optional<TaskChange> reap_any() {
  TaskChange change;
  errno = 0;
  change.task = waitpid(-1, &change.status, WNOHANG | __WALL);
  return change.task > 0 ? std::optional(change) : std::nullopt;
}

// False if none came in 20 ms.
bool await_sigchld() {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGCHLD);
  const timespec patience{.tv_sec = 0, .tv_nsec = 20'000'000};
  return sigtimedwait(&set, nullptr, &patience) == SIGCHLD;
}

// A thread that is stopped on its way out doesn't heed SIGKILL.
void let_die(const TaskChange& change) {
  if (!WIFSTOPPED(change.status)) return;
  kill(change.task, SIGKILL);
  ptrace(PTRACE_CONT, change.task, nullptr, nullptr);
}

}  // namespace

std::optional<TaskChange> Children::next() {
  if (deferred_.empty()) return reap_any();
  const TaskChange change = deferred_.front();
  deferred_.pop_front();
  return change;
}

std::vector<pid_t> Children::halt(const std::vector<pid_t>& threads) {
  std::set<pid_t> stopped;
  std::set<pid_t> awaited;
  const auto note = [&](const TaskChange& change) {
    awaited.erase(change.task);
    if (WIFSTOPPED(change.status)) stopped.insert(change.task);
  };
  for (const TaskChange& change : deferred_) note(change);
  for (const pid_t thread : threads) {
    if (stopped.contains(thread)) continue;
    if (ptrace(PTRACE_INTERRUPT, thread, nullptr, nullptr) == 0) awaited.insert(thread);
  }
  const double deadline = monotonic_seconds() + halt_patience;
  while (!awaited.empty() && monotonic_seconds() < deadline) {
    if (const auto change = reap_any()) {
      note(*change);
      defer(*change);
    } else if (!await_sigchld()) {
      // A main thread that left before the others reports nothing until they have too.
      std::erase_if(awaited, [](pid_t thread) {
        return inspect::task_status(thread).value_or(inspect::TaskStatus{}).dead;
      });
    }
  }
  std::vector<pid_t> halted = threads;
  std::erase_if(halted, [&](pid_t thread) { return !stopped.contains(thread); });
  return halted;
}

bool Children::kill_all() {
  const double deadline = monotonic_seconds() + kill_patience;
  double next_sweep = 0;
  while (true) {
    while (const auto change = next()) let_die(*change);
    if (errno == ECHILD) return true;
    if (monotonic_seconds() > deadline) return false;
    // One sweep misses what is forked meanwhile. Orphans come to us, so the next one finds them.
    if (monotonic_seconds() >= next_sweep) {
      for (const pid_t process : inspect::descendants_of(getpid())) kill(process, SIGKILL);
      next_sweep = monotonic_seconds() + 0.02;
    }
    await_sigchld();
  }
}

}  // namespace crashbisect::trial

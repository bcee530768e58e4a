// The worker is two processes: one runs the trials, and its parent guards it. Either cleans up when the other
// is killed.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "base/error.h"
#include "base/text.h"
#include "trial/executor/executor.h"
#include "trial/worker/children.h"
#include "trial/worker/resources.h"
#include "trial/worker/run_trial.h"

namespace crashbisect::trial {
namespace {

std::unique_ptr<Channel> open_channel(const std::vector<std::string>& arguments, WorkerSignals& signals) {
  if (arguments.empty()) return make_stream_channel(signals);
  const auto patience = arguments.size() == 2 ? parse_number(arguments[1]) : std::nullopt;
  if (!patience) throw UserError("this command is crashbisect's own; it takes nothing, or SPOOL SECONDS");
  return make_spool_channel(signals, arguments[0], *patience);
}

void serve_trials(const std::vector<std::string>& arguments, WorkerSignals& signals) {
  const std::unique_ptr<Channel> channel = open_channel(arguments, signals);
  WorkerState worker{.signals = signals, .channel = *channel, .oom_file = OomCounter::own_file()};
  while (!worker.has_stuck_process) {
    std::optional<Launch> request = channel->next_request();
    if (!request) return;
    channel->reply(run_requested_trial(std::move(*request), worker));
  }
}

int guard_worker(pid_t worker, WorkerSignals& signals) {
  remove_abandoned_folders();
  int status = 0;
  while (waitpid(worker, &status, WNOHANG) == 0) {
    signals.wait(-1);
    if (signals.stop_signal() != 0) kill(worker, signals.stop_signal());
  }
  Children().kill_all();
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  remove_abandoned_folders();
  return 128 + WTERMSIG(status);
}

void adopt_orphans() {
  if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) throw_errno("cannot become a child subreaper");
}

}  // namespace

int worker_main(const std::vector<std::string>& arguments) {
  try {
    WorkerSignals signals;
    adopt_orphans();
    const pid_t guard = getpid();
    const pid_t worker = fork();
    if (worker < 0) throw_errno("cannot start a process");
    if (worker > 0) return guard_worker(worker, signals);

    // Out of the guard's process group, so that no one signal kills both, and away from the terminal.
    setsid();
    adopt_orphans();
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() == guard) serve_trials(arguments, signals);
    return 0;
  } catch (const Error& error) {
    std::fprintf(stderr, "crashbisect worker: %s\n", error.what());
    return 1;
  }
}

}  // namespace crashbisect::trial

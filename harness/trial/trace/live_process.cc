#include "trial/trace/live_process.h"

#include <fmt/format.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "inspect/procfs.h"
#include "inspect/py_spy.h"

namespace crashbisect::trial {
namespace {

std::string attach_problem(pid_t process, int error) {
  const std::string tracer =
      inspect::field_of(inspect::kernel_file(fmt::format("/proc/{}/status", process)), "TracerPid");
  if (parse_integer(tracer) > 0)
    return fmt::format(
        "Process {0} has no native stacks here, since process {1} traces it. If that is `crashbisect watch`, "
        "run `crashbisect watch --stacks {1}`.",
        process, tracer);
  return fmt::format(
      "Process {} can't be traced ({}). Run this as its user, or as root if kernel.yama.ptrace_scope isn't "
      "0; a container needs the SYS_PTRACE capability.",
      process, std::strerror(error));
}

Snapshot read_live_process(pid_t process) {
  int error = ESRCH;
  bool seized = false;
  for (const pid_t thread : inspect::threads_of(process)) {
    if (ptrace(PTRACE_SEIZE, thread, nullptr, nullptr) == 0) {
      seized = true;
    } else if (errno != ESRCH) {
      error = errno;
    }
  }
  if (!seized) {
    Snapshot python_only{.problem = attach_problem(process, error)};
    inspect::pair_python_stacks(python_only.threads, inspect::python_stacks_of(process), {});
    return python_only;
  }
  Children stops;
  HaltedProcess halted(stops, process, 0);
  Snapshot snapshot = halted.snapshot();
  halted.add_python_stacks(snapshot);
  // A thread that never stopped is let go when we exit.
  while (const auto change = stops.next()) {
    const bool holds_signal = WIFSTOPPED(change->status) && change->status >> 16 == 0;
    ptrace(PTRACE_DETACH, change->task, nullptr, long{holds_signal ? WSTOPSIG(change->status) : 0});
  }
  return snapshot;
}

}  // namespace

std::vector<LiveProcess> read_live_processes(pid_t root) {
  const auto status = inspect::task_status(root);
  if (!status || status->dead) throw UserError(fmt::format("there is no running process {}", root));
  std::vector<pid_t> ids = inspect::descendants_of(status->process, {getpid()});
  ids.insert(ids.begin(), status->process);
  std::vector<LiveProcess> processes;
  for (const pid_t id : ids) {
    if (inspect::task_status(id).value_or(inspect::TaskStatus{.dead = true}).dead) continue;
    const std::string command =
        join(split(inspect::kernel_file(fmt::format("/proc/{}/cmdline", id)), '\0'), " ");
    processes.push_back({id, std::string(trim(printable(command))), read_live_process(id)});
  }
  if (processes.empty()) throw UserError(fmt::format("process {} has ended", root));
  const Snapshot& first = processes.front().snapshot;
  if (std::ranges::all_of(processes, [](const LiveProcess& one) { return one.snapshot.threads.empty(); }))
    throw UserError(
        !first.problem.empty()
            ? first.problem
            : fmt::format(
                  "process {} didn't stop: it is waiting in the kernel, as for a driver or a file server",
                  root));
  return processes;
}

}  // namespace crashbisect::trial

#include "inspect/python_stacks.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "base/text.h"
#include "crash/log/reader.h"
#include "inspect/procfs.h"

namespace crashbisect::inspect {
namespace {

// A dump takes milliseconds; the rest is for a machine under load. A pool's many workers look alike.
constexpr double dump_patience = 3;
constexpr size_t most_dumps = 8;

bool has_faulthandler(pid_t process) {
  const auto status = task_status(process);
  if (!status || status->dead || !status->catches(SIGABRT) || !status->catches(SIGSEGV)) return false;
  // Shells and JVMs catch these too. Another user's mappings may be closed to us.
  const std::string mappings = kernel_file("/proc/" + std::to_string(process) + "/maps");
  return mappings.empty() || contains(mappings, "python");
}

bool is_running(pid_t process) {
  const auto status = task_status(process);
  return status && !status->dead;
}

}  // namespace

std::vector<Thread> abort_for_python_stacks(std::vector<pid_t> processes,
                                            const std::function<bool(double)>& keep_reading,
                                            const std::function<std::string()>& take_output) {
  // Stop them all first, or the others would react to the first one's death and leave the place where they
  // hung.
  for (const pid_t process : processes) kill(process, SIGSTOP);
  std::erase_if(processes, [](pid_t process) { return !has_faulthandler(process); });

  processes.resize(std::min(processes.size(), most_dumps));

  std::vector<Thread> threads;
  for (const pid_t process : processes) {
    kill(process, SIGABRT);
    kill(process, SIGCONT);
    const double deadline = monotonic_seconds() + dump_patience;
    while (is_running(process) && monotonic_seconds() < deadline && keep_reading(0.005)) continue;
    for (const Thread& thread : crash::read_log(take_output(), crash::LogOrigin::captured).last_dumps) {
      if (!thread.python_frames.empty())
        threads.push_back({thread.id, thread.name, false, thread.python_frames});
    }
    // If one process doesn't answer, its siblings won't either.
    if (is_running(process)) break;
  }
  return threads;
}

}  // namespace crashbisect::inspect

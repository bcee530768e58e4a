#include "trial/trace/hang.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/clock.h"
#include "base/text.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {
namespace {

// A dump takes milliseconds; the rest is for a machine under load. A pool's many workers look alike.
constexpr double dump_patience = 3;
constexpr size_t most_dumps = 8;

bool has_faulthandler(pid_t process) {
  const auto status = inspect::task_status(process);
  if (!status || status->dead || !status->catches(SIGABRT) || !status->catches(SIGSEGV)) return false;
  // Shells and JVMs catch these too. Another user's mappings may be closed to us.
  const std::string mappings = inspect::kernel_file("/proc/" + std::to_string(process) + "/maps");
  return mappings.empty() || contains(mappings, "python");
}

bool is_running(pid_t process) {
  const auto status = inspect::task_status(process);
  return status && !status->dead;
}

}  // namespace

void dump_python_stacks(pid_t main, const std::function<bool(double)>& keep_reading) {
  std::vector<pid_t> processes = inspect::descendants_of(getpid());
  // Else the others would react to the first one's death, and no longer be where they hung.
  for (const pid_t process : processes) kill(process, SIGSTOP);
  std::erase_if(processes, [](pid_t process) { return !has_faulthandler(process); });
  std::stable_partition(processes.begin(), processes.end(), [&](pid_t process) { return process == main; });
  processes.resize(std::min(processes.size(), most_dumps));

  for (const pid_t process : processes) {
    kill(process, SIGABRT);
    kill(process, SIGCONT);
    const double deadline = monotonic_seconds() + dump_patience;
    while (is_running(process)) {
      // Where one doesn't answer, its siblings won't either.
      if (monotonic_seconds() > deadline || !keep_reading(0.005)) return;
    }
  }
}

std::string as_hang_dump(std::string_view dumps, double seconds) {
  const auto whole = static_cast<long long>(seconds);
  const std::string heading =
      fmt::format("Timeout ({}:{:02}:{:02})!\n", whole / 3600, whole / 60 % 60, whole % 60);
  std::string text;
  for (const std::string& line :
       split_lines(replace_all(dumps, "Fatal Python error: Aborted\n\n", heading))) {
    // Handlers that run after faulthandler's would announce our signal as a crash.
    if (contains(line, "SIGABRT")) continue;
    text += replace_all(line, "Current thread 0x", "Thread 0x") + "\n";
  }
  return text;
}

}  // namespace crashbisect::trial

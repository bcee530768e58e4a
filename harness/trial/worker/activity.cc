#include "trial/worker/activity.h"

#include <fmt/format.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <set>
#include <utility>
#include <vector>

#include "base/text.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {
namespace {

// Waking a Python thread to print a line takes about 0.1 ms.
constexpr double cpu_seconds_per_wake = 0.0005;
// The share of one CPU that housekeeping may take, and the share that is work however often the job wakes.
constexpr double housekeeping_share = 0.002;
constexpr double working_share = 0.1;
constexpr size_t most_lines_compared = 256;
constexpr size_t longest_line_compared = 1024;

// With the children that it has reaped.
double cpu_seconds_of(pid_t process) {
  clockid_t clock = 0;
  timespec used{};
  if (clock_getcpuclockid(process, &clock) != 0 || clock_gettime(clock, &used) != 0) return 0;
  const std::string stat = inspect::kernel_file(fmt::format("/proc/{}/stat", process));
  const std::vector<std::string> fields = split(stat.substr(stat.rfind(')') + 1), ' ');
  constexpr size_t cutime = 14, cstime = 15;
  long long ticks = 0;
  if (fields.size() > cstime)
    ticks = parse_integer(fields[cutime]).value_or(0) + parse_integer(fields[cstime]).value_or(0);
  return static_cast<double>(used.tv_sec) + static_cast<double>(used.tv_nsec) * 1e-9 +
         static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

Activity::Task sample_thread(pid_t process, pid_t thread) {
  static const std::set<std::string> filters{"tee", "cat", "ts", "sed", "grep", "awk"};
  const std::string folder = fmt::format("/proc/{}/task/{}/", process, thread);
  const std::string status = inspect::kernel_file(folder + "status");
  const long long wakes = parse_integer(inspect::field_of(status, "voluntary_ctxt_switches")).value_or(0);
  return {.wakes = wakes,
          .writes =
              parse_integer(inspect::field_of(inspect::kernel_file(folder + "io"), "syscw")).value_or(wakes),
          .runnable = inspect::field_of(status, "State").starts_with('R'),
          .leads = thread == process && !filters.contains(inspect::field_of(status, "Name"))};
}

Activity::Task task_in(const Activity& activity, pid_t thread) {
  const auto found = activity.threads.find(thread);
  return found == activity.threads.end() ? Activity::Task{} : found->second;
}

std::string without_times(std::string line) {
  static const RE2 time(
      R"(\d+:\d\d(:\d\d)?([.,]\d+)?|\b\d{10}(\.\d+)?\b|[\d.]+ ?(ms|s|secs?|seconds?|min|minutes?)\b)",
      RE2::Latin1);
  RE2::GlobalReplace(&line, time, "");
  return line;
}

bool is_sign_of_life(const std::string& line) {
  static const RE2 words(R"((?i)heart.?beat|keep.?alive|watchdog|\b(alive|beat|ping|tick|still|waiting)\b)",
                         RE2::Latin1);
  return RE2::PartialMatch(line, words);
}

}  // namespace

Activity sample_activity(const std::vector<pid_t>& processes) {
  Activity activity;
  for (const pid_t process : processes) {
    activity.cpu_seconds += cpu_seconds_of(process);
    for (const pid_t thread : inspect::threads_of(process))
      activity.threads[thread] = sample_thread(process, thread);
  }
  return activity;
}

bool has_computed(const Activity& before, const Activity& after, double seconds) {
  double wakes = 0;
  for (const auto& [thread, now] : after.threads) {
    const Activity::Task then = task_in(before, thread);
    // On a busy machine, a thread that never rests may still get next to no time.
    if (then.runnable && now.runnable && then.wakes == now.wakes) return true;
    wakes += static_cast<double>(now.wakes - then.wakes);
  }
  const double used = after.cpu_seconds - before.cpu_seconds;
  // The total falls when a process ends and takes its count along.
  return used < 0 || used > std::min(working_share * seconds,
                                     cpu_seconds_per_wake * wakes + housekeeping_share * seconds);
}

bool has_main_thread_written(const Activity& before, const Activity& after) {
  return std::ranges::any_of(after.threads, [&](const auto& entry) {
    return entry.second.leads && entry.second.writes != task_in(before, entry.first).writes;
  });
}

void OutputTrend::add(std::string_view bytes) {
  while (!bytes.empty() && counts_.size() < most_lines_compared) {
    const size_t end = std::min(bytes.find_first_of("\n\r"), bytes.size());
    unfinished_.append(bytes.substr(0, std::min(end, longest_line_compared - unfinished_.size())));
    if (end == bytes.size()) return;
    ++counts_[without_times(std::exchange(unfinished_, {}))];
    bytes.remove_prefix(end + 1);
  }
}

bool OutputTrend::shows_steps(bool from_main_thread) const {
  // A row of dots has no lines to judge.
  if (counts_.empty()) return from_main_thread && !unfinished_.empty();
  return std::ranges::any_of(counts_, [&](const auto& entry) {
    const bool is_new = entry.second == 1;
    const bool is_notice = is_sign_of_life(entry.first);
    return from_main_thread ? is_new || !is_notice : is_new && !is_notice && !trim(entry.first).empty();
  });
}

}  // namespace crashbisect::trial

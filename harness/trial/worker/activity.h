// Tells a job that works from one that only wakes up, or only says that it is alive.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::trial {

// What a job's processes have used so far.
struct Activity {
  struct Task {
    long long wakes = 0;
    long long writes = 0;  // its wakes, where the kernel doesn't count writes
    bool runnable = false;
    bool leads = false;  // the main thread of a process that does more than pass on another's output
  };
  double cpu_seconds = 0;
  std::map<pid_t, Task> threads{};
};

Activity sample_activity(const std::vector<pid_t>& processes);
// Whether it used more of the CPU between two samples, `seconds` apart, than waking up takes.
bool has_computed(const Activity& before, const Activity& after, double seconds);
bool has_main_thread_written(const Activity& before, const Activity& after);

// Judges the lines that a job prints.
class OutputTrend {
 public:
  void add(std::string_view bytes);
  // A main thread's lines are steps, unless they repeat one notice that it is waiting. Another thread's are
  // steps only if they are no such notice, and differ in more than the time.
  [[nodiscard]] bool shows_steps(bool from_main_thread) const;

 private:
  std::string unfinished_;
  std::map<std::string, int> counts_;  // of the first lines that differ, without their times
};

}  // namespace crashbisect::trial

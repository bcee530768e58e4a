#include "trial/worker/oom.h"

#include "base/text.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {

std::string OomCounter::own_file() {
  for (const std::string& file :
       {inspect::cgroup_file("", "memory.events"), inspect::cgroup_file("memory", "memory.oom_control")}) {
    if (!inspect::field_of(inspect::kernel_file(file), "oom_kill").empty()) return file;
  }
  return "/proc/vmstat";
}

OomCounter::OomCounter(std::string file) : file_(std::move(file)), before_(count()) {}

long long OomCounter::count() const {
  return parse_integer(inspect::field_of(inspect::kernel_file(file_), "oom_kill")).value_or(-1);
}

std::string OomCounter::evidence() const {
  const long long now = count();
  if (before_ < 0 || now <= before_) return "";
  return "a process of the trial died of SIGKILL, and the kernel's oom_kill count in " +
         file_.substr(file_.rfind('/') + 1) + " rose from " + std::to_string(before_) + " to " +
         std::to_string(now) + " meanwhile";
}

}  // namespace crashbisect::trial

#include "trial/machine.h"

#include <sched.h>
#include <sys/sysinfo.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "inspect/procfs.h"
#include "trial/executor/gpus.h"
#include "trial/worker/confinement.h"

namespace crashbisect::trial {
namespace {

std::string cgroup_setting(std::string_view controller, std::string_view name) {
  return std::string(trim(inspect::kernel_file(inspect::cgroup_file(controller, name))));
}

// A container's share of the processors, rounded up, if it has a quota.
std::optional<long long> quota_cores() {
  std::vector<std::string> words = split(cgroup_setting("", "cpu.max"), ' ');
  if (words.size() != 2)
    words = {cgroup_setting("cpu", "cpu.cfs_quota_us"), cgroup_setting("cpu", "cpu.cfs_period_us")};
  const long long quota = parse_integer(words[0]).value_or(0);
  const long long period = parse_integer(words[1]).value_or(0);
  return quota > 0 && period > 0 ? std::optional((quota + period - 1) / period) : std::nullopt;
}

int usable_cores() {
  cpu_set_t allowed;
  const long long cores =
      sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : get_nprocs();
  return static_cast<int>(std::min(cores, quota_cores().value_or(cores)));
}

std::uint64_t usable_memory() {
  struct sysinfo system {};
  sysinfo(&system);
  std::uint64_t memory = std::uint64_t{system.totalram} * system.mem_unit;
  for (const std::string& limit :
       {cgroup_setting("", "memory.max"), cgroup_setting("memory", "memory.limit_in_bytes")}) {
    if (const auto bytes = parse_integer(limit); bytes > 0) memory = std::min<std::uint64_t>(memory, *bytes);
  }
  return memory;
}

std::string processor_name(const utsname& system) {
  const std::string processors = inspect::kernel_file("/proc/cpuinfo");
  const std::string model = inspect::field_of(processors, "model name");
  return model.empty() ? system.machine : model;
}

std::map<std::string, std::string> own_limits() {
  std::map<std::string, std::string> limits;
  for (const LimitKind& kind : limit_kinds) {
    rlimit limit{};
    getrlimit(kind.resource, &limit);
    limits[kind.name] = limit.rlim_cur == RLIM_INFINITY ? "unlimited" : std::to_string(limit.rlim_cur);
  }
  return limits;
}

}  // namespace

Machine describe_machine() {
  utsname system{};
  uname(&system);
  const Account account = find_account(std::to_string(geteuid())).value_or(Account{});
  Machine machine{
      .os = replace_all(inspect::field_of(inspect::kernel_file("/etc/os-release"), "PRETTY_NAME"), "\"", ""),
      .kernel = std::string(system.sysname) + " " + system.release + " " + system.machine,
      .libc = "glibc " + machine_glibc_version(),
      .cpu = processor_name(system),
      .cores = usable_cores(),
      .memory = usable_memory(),
      .limits = own_limits(),
      .host = system.nodename,
      .user = account.name,
      .home = variable("HOME").value_or(account.home)};
  try {
    for (const Gpu& gpu : visible_gpus()) {
      machine.gpus.push_back(gpu.name);
      machine.gpu_driver = gpu.driver;
    }
  } catch (const Error&) {
    // A driver that doesn't answer offers no GPU. A trial that needs one is told why.
  }
  return machine;
}

bool has_tpu() {
  // Google's virtual network cards and disks have the same vendor, so the device counts: TPU v2 to v7.
  static const std::set<std::string, std::less<>> tpus{"0x0027", "0x0056", "0x005e", "0x0062", "0x0063",
                                                       "0x006f", "0x0076", "0x007c", "0x0083"};
  std::error_code error;
  for (fs::directory_iterator device("/sys/bus/pci/devices", error), end; device != end;
       device.increment(error)) {
    if (trim(inspect::kernel_file(device->path() / "vendor")) == "0x1ae0" &&
        tpus.contains(trim(inspect::kernel_file(device->path() / "device")))) {
      return true;
    }
  }
  return false;
}

std::string node_name() {
  utsname system{};
  uname(&system);
  return variable("SLURMD_NODENAME").value_or(system.nodename);
}

}  // namespace crashbisect::trial

#include "trial/worker/own_network.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/descriptor.h"

namespace crashbisect::trial {
namespace {

bool write_kernel_file(const char* path, std::string_view content) {
  const Descriptor file(open(path, O_WRONLY | O_CLOEXEC));
  return file && write_all(file.get(), content);
}

bool start_loopback() {
  const Descriptor any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  std::ranges::copy("lo", static_cast<char*>(request.ifr_name));
  request.ifr_flags = IFF_UP;
  return any && ioctl(any.get(), SIOCSIFFLAGS, &request) == 0;
}

}  // namespace

OwnNetwork::OwnNetwork()
    : user_map_(fmt::format("{0} {0} 1", geteuid())), group_map_(fmt::format("{0} {0} 1", getegid())) {}

int OwnNetwork::enter() const {
  constexpr int kinds = CLONE_NEWNET | CLONE_NEWIPC;
  // Root does without a user namespace, in which it could neither read others' files nor become them.
  const bool entered = unshare(kinds) == 0 || (unshare(kinds | CLONE_NEWUSER) == 0 &&
                                               write_kernel_file("/proc/self/setgroups", "deny") &&
                                               write_kernel_file("/proc/self/uid_map", user_map_) &&
                                               write_kernel_file("/proc/self/gid_map", group_map_));
  return entered && start_loopback() ? 0 : errno;
}

}  // namespace crashbisect::trial

#include "trial/worker/port.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>
#include <random>

#include "base/error.h"

namespace crashbisect::trial {
namespace {

// Below the ports that Linux hands to outgoing connections, one of which could take ours before the workload.
constexpr int lowest_port = 15000;
constexpr int highest_port = 29000;

template <typename Address>
Descriptor bound_socket(int family, const Address& address) {
  Descriptor socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!socket) throw_errno("cannot find a free port");
  if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) socket.close();
  return socket;
}

// An abstract socket's name ends with its owner, and has the same scope as a port: the network namespace.
Descriptor claim_port(int port) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "crashbisect-port-%d", port);
  return bound_socket(AF_UNIX, address);
}

bool is_port_free(int port) {
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_port = htons(static_cast<std::uint16_t>(port));
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return static_cast<bool>(bound_socket(AF_INET, address));
}

}  // namespace

PortClaim::PortClaim() {
  std::random_device random;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    port_ = std::uniform_int_distribution(lowest_port, highest_port)(random);
    claim_ = claim_port(port_);
    if (claim_ && is_port_free(port_)) return;
  }
  throw Error("cannot find a free port on 127.0.0.1");
}

}  // namespace crashbisect::trial

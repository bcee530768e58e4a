#include "trial/sandbox/notifications.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace crashbisect::trial {
namespace {

// A message of one byte, with room for one descriptor.
struct DescriptorMessage {
  DescriptorMessage() {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }

  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{};
};

}  // namespace

bool send_descriptor(int socket, int descriptor) {
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(descriptor));
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof(descriptor));
  return sendmsg(socket, &message.header, MSG_NOSIGNAL) == 1;
}

Descriptor receive_descriptor(int socket) {
  DescriptorMessage message;
  ssize_t count = 0;
  while ((count = recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC)) < 0 && errno == EINTR) continue;
  int descriptor = -1;
  if (const cmsghdr* rights = count > 0 ? CMSG_FIRSTHDR(&message.header) : nullptr)
    std::memcpy(&descriptor, CMSG_DATA(rights), sizeof(descriptor));
  return Descriptor(descriptor);
}

}  // namespace crashbisect::trial

// Owned file descriptors.
#pragma once

#include <string_view>
#include <utility>

namespace crashbisect::inline base {

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor() { close(); }

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }
  void close();

 private:
  int fd_ = -1;
};

// Both ends are closed on exec.
struct Pipe {
  Descriptor read;
  Descriptor write;
};
Pipe make_pipe();

// False, with errno set, if not all of it could be written.
[[nodiscard]] bool write_all(int fd, std::string_view bytes);

}  // namespace crashbisect::inline base

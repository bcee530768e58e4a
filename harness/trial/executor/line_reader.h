// Lines from a pipe or a socket, as they come.
#pragma once

#include <optional>
#include <string>

namespace crashbisect::trial {

class LineReader {
 public:
  // Reads once, so it waits unless `fd` is readable. False at the end of the stream.
  bool fill(int fd);
  // The next complete line, with its newline.
  std::optional<std::string> next();

 private:
  std::string buffer_;
  size_t searched_ = 0;
};

}  // namespace crashbisect::trial

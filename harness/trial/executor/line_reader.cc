#include "trial/executor/line_reader.h"

#include <unistd.h>

#include <array>
#include <cerrno>

namespace crashbisect::trial {

bool LineReader::fill(int fd) {
  std::array<char, 65536> block;
  const ssize_t count = read(fd, block.data(), block.size());
  if (count > 0) buffer_.append(block.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

std::optional<std::string> LineReader::next() {
  const size_t end = buffer_.find('\n', searched_);
  searched_ = end == std::string::npos ? buffer_.size() : 0;
  if (end == std::string::npos) return std::nullopt;
  std::string line = buffer_.substr(0, end + 1);
  buffer_.erase(0, end + 1);
  return line;
}

}  // namespace crashbisect::trial

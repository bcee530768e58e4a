#include "trial/worker/capture.h"

#include <algorithm>

#include "base/text.h"

namespace crashbisect::trial {
namespace {

// Progress bars end their lines with a carriage return.
constexpr std::string_view line_ends = "\n\r";
constexpr std::string_view dump_heading = "Fatal Python error";

}  // namespace

void Capture::append(std::string_view bytes) {
  total_ += bytes.size();
  const size_t for_head = std::min(bytes.size(), head_size - head_.size());
  head_.append(bytes.substr(0, for_head));
  tail_.append(bytes.substr(for_head));
  if (tail_.size() > 2 * dump_size) tail_.erase(0, tail_.size() - dump_size);
}

size_t Capture::tail_start() const {
  const size_t dump = tail_.find(dump_heading, tail_.size() - std::min(tail_.size(), dump_size));
  // What a library says as it dies comes just before the dump.
  const size_t anchor = std::min(dump, tail_.size());
  const size_t wanted = anchor - std::min(anchor, tail_size);
  if (wanted == 0 && head_.size() + tail_.size() == total_) return 0;
  const size_t line_end = tail_.find_first_of(line_ends, wanted);
  return line_end < anchor ? line_end + 1 : anchor;
}

std::string Capture::text() const {
  const size_t start = tail_start();
  if (start == 0 && head_.size() + tail_.size() == total_) return valid_utf8(head_ + tail_);
  const std::string head = head_.substr(0, head_.find_last_of(line_ends) + 1);
  const std::string tail = tail_.substr(start);
  return valid_utf8(head + "[" + std::to_string(total_ - head.size() - tail.size()) + " bytes left out]\n" +
                    tail);
}

}  // namespace crashbisect::trial

// Keeps the beginning and the end of a stream of any length, in bounded memory.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace crashbisect::trial {

class Capture {
 public:
  static constexpr size_t head_size = size_t{32} << 10;
  static constexpr size_t tail_size = size_t{96} << 10;
  // The tail grows to this to hold a faulthandler dump, which is at most 100 threads of 100 frames.
  static constexpr size_t dump_size = size_t{2} << 20;

  void append(std::string_view bytes);
  // Valid UTF-8. Only whole lines are left out, since masking wouldn't recognize half of a secret.
  [[nodiscard]] std::string text() const;

 private:
  [[nodiscard]] size_t tail_start() const;

  std::string head_;
  std::string tail_;
  std::uint64_t total_ = 0;
};

}  // namespace crashbisect::trial

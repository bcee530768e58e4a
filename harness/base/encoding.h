// Converts text of unknown encoding to UTF-8, a chunk at a time. For whole texts, see text.h.
#pragma once

#include <string>
#include <string_view>

namespace crashbisect::inline base {

// Turns UTF-16, with or without a byte order mark, into UTF-8. Other text only loses its byte order mark.
class TextDecoder {
 public:
  // Both append to `text`. A chunk may end anywhere, even inside a character.
  void feed(std::string_view bytes, std::string& text);
  void finish(std::string& text);

 private:
  enum class Encoding { undecided, bytes, little_endian, big_endian };

  void decide();
  void convert(std::string& text, bool is_last);

  Encoding encoding_ = Encoding::undecided;
  std::string held_;
};

}  // namespace crashbisect::inline base

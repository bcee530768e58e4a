// RE2 as this folder uses it: over bytes, so that damaged text matches like any other.
#pragma once

#include <re2/re2.h>

#include <string>
#include <string_view>

namespace crashbisect::crash {

inline RE2::Options byte_options() {
  RE2::Options options;
  options.set_encoding(RE2::Options::EncodingLatin1);
  return options;
}

inline re2::StringPiece piece_of(std::string_view text) { return {text.data(), text.size()}; }

// One of our own patterns.
class BytePattern : public RE2 {
 public:
  explicit BytePattern(std::string_view pattern) : RE2(piece_of(pattern), byte_options()) {}

  template <typename... Captures>
  bool found_in(std::string_view text, Captures*... captures) const {
    return RE2::PartialMatch(piece_of(text), *this, captures...);
  }

  [[nodiscard]] std::string replace_in(std::string text, const char* with) const {
    RE2::GlobalReplace(&text, *this, with);
    return text;
  }
};

// `text` without white space.
inline std::string squeezed(std::string_view text) {
  std::string result(text);
  std::erase_if(result, [](char c) { return c == ' ' || c == '\t' || c == '\n'; });
  return result;
}

}  // namespace crashbisect::crash

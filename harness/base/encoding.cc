#include "base/encoding.h"

#include <algorithm>
#include <boost/locale/utf.hpp>
#include <iterator>

#include "base/text.h"

namespace crashbisect::inline base {
namespace {

namespace utf = boost::locale::utf;

constexpr size_t bytes_to_guess_encoding = 64;

// Appends UTF-8 or UTF-16 to `text` as UTF-8. Each unit that is no part of a character becomes U+FFFD.
template <typename Unit>
void append_as_utf8(std::basic_string_view<Unit> units, std::string& text) {
  for (auto at = units.begin(); at != units.end();) {
    const auto start = at;
    utf::code_point code = utf::utf_traits<Unit>::decode(at, units.end());
    if (code == utf::illegal || code == utf::incomplete) {
      code = 0xFFFD;
      at = start + 1;
    }
    utf::utf_traits<char>::encode(code, std::back_inserter(text));
  }
}

// The length of the escape sequence that `text` begins with. One that never ends loses only its ESC.
size_t escape_length(std::string_view text) {
  if (text.size() < 2) return 1;
  if (text[1] == '[') {
    size_t end = 2;
    while (end < text.size() && text[end] >= 0x20 && text[end] <= 0x3F) ++end;
    return end < text.size() && text[end] >= 0x40 && text[end] <= 0x7E ? end + 1 : 1;
  }
  if (text[1] == ']') {
    const size_t end = text.find_first_of("\a\x1b\n", 2);
    if (end == std::string_view::npos || text[end] == '\n') return 1;
    return text.substr(end).starts_with("\x1b\\") ? end + 2 : text[end] == '\a' ? end + 1 : end;
  }
  return 1;
}

}  // namespace

void TextDecoder::feed(std::string_view bytes, std::string& text) {
  if (encoding_ == Encoding::bytes) {
    text += bytes;
    return;
  }
  held_ += bytes;
  if (encoding_ == Encoding::undecided && held_.size() >= bytes_to_guess_encoding) decide();
  if (encoding_ != Encoding::undecided) convert(text, false);
}

void TextDecoder::finish(std::string& text) {
  if (encoding_ == Encoding::undecided) decide();
  convert(text, true);
}

void TextDecoder::decide() {
  const size_t sample = std::min(held_.size(), bytes_to_guess_encoding);
  size_t zeros[2] = {0, 0};
  for (size_t at = 0; at < sample; ++at) zeros[at % 2] += held_[at] == '\0' ? 1 : 0;
  const auto mostly_zero = [&](int side) { return zeros[side] * 4 > sample && zeros[1 - side] * 8 < sample; };
  const auto take_mark = [&](std::string_view mark) {
    const bool found = held_.starts_with(mark);
    if (found) held_.erase(0, mark.size());
    return found;
  };
  if (take_mark("\xFE\xFF")) {
    encoding_ = Encoding::big_endian;
  } else if (take_mark("\xFF\xFE") || mostly_zero(1)) {
    encoding_ = Encoding::little_endian;
  } else {
    encoding_ = !take_mark("\xEF\xBB\xBF") && mostly_zero(0) ? Encoding::big_endian : Encoding::bytes;
  }
}

void TextDecoder::convert(std::string& text, bool is_last) {
  if (encoding_ == Encoding::bytes) {
    text += held_;
    held_.clear();
    return;
  }
  const size_t high = encoding_ == Encoding::little_endian ? 1 : 0;
  const auto byte = [&](size_t at) { return static_cast<unsigned char>(held_[at]); };
  std::u16string units(held_.size() / 2, 0);
  for (size_t i = 0; i < units.size(); ++i)
    units[i] = static_cast<char16_t>(byte(2 * i + high) << 8 | byte(2 * i + 1 - high));
  // The first half of a surrogate pair waits for the next chunk.
  if (!is_last && !units.empty() && utf::utf_traits<char16_t>::is_first_surrogate(units.back()))
    units.pop_back();
  append_as_utf8<char16_t>(units, text);
  held_.erase(0, 2 * units.size());
}

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  append_as_utf8(bytes, text);
  return text;
}

std::string printable(std::string_view bytes) {
  const std::string valid = valid_utf8(bytes);
  std::string text;
  for (std::string_view rest = valid; !rest.empty();) {
    const auto c = static_cast<unsigned char>(rest[0]);
    size_t used = 1;
    if (c == 0x1B) {
      used = escape_length(rest);
    } else if (c == 0xC2 && static_cast<unsigned char>(rest[1]) < 0xA0) {
      used = 2;  // U+0080 to U+009F are control characters too
    } else if (c == '\r') {
      if (!rest.starts_with("\r\n")) text += '\n';
    } else if ((c >= 0x20 && c != 0x7F) || c == '\n' || c == '\t') {
      text += rest[0];
    }
    rest.remove_prefix(used);
  }
  return text;
}

std::string decode_text(std::string_view bytes) {
  std::string text;
  TextDecoder decoder;
  decoder.feed(bytes, text);
  decoder.finish(text);
  return replace_all(replace_all(valid_utf8(text), "\r\n", "\n"), "\r", "\n");
}

}  // namespace crashbisect::inline base

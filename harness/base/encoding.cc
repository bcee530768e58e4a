// The part of text.h that deals with encodings and control characters.
#include <algorithm>

#include "base/text.h"

namespace crashbisect::inline base {
namespace {

constexpr char32_t replacement_character = 0xFFFD;

// The length of the well-formed UTF-8 sequence that `bytes` begins with, or 0.
size_t sequence_length(std::string_view bytes) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(bytes[i]); };
  const unsigned char lead = byte(0);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
  if (length == 0 || bytes.size() < length) return 0;
  // The second byte's range rules out overlong forms, surrogates and what lies beyond U+10FFFF.
  const unsigned char low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const unsigned char high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  if (byte(1) < low || byte(1) > high) return 0;
  for (size_t i = 2; i < length; ++i) {
    if ((byte(i) & 0xC0) != 0x80) return 0;
  }
  return length;
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  const int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((0xFF80 >> trailing) | (code >> (6 * trailing)));
  for (int i = trailing - 1; i >= 0; --i) text += static_cast<char>(0x80 | ((code >> (6 * i)) & 0x3F));
}

// `high` is the index of the high byte within each unit.
std::string from_utf16(std::string_view bytes, size_t high) {
  const auto unit = [&](size_t i) -> char32_t {
    return static_cast<unsigned char>(bytes[i + high]) << 8 | static_cast<unsigned char>(bytes[i + 1 - high]);
  };
  std::string text;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    char32_t code = unit(i);
    if (code >> 10 == 0x36 && i + 3 < bytes.size() && unit(i + 2) >> 10 == 0x37) {
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(i + 2) & 0x3FF));
      i += 2;
    } else if (code >> 11 == 0x1B) {
      code = replacement_character;
    }
    append_utf8(text, code);
  }
  return text;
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

std::string valid_utf8(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size());
  while (!bytes.empty()) {
    const size_t length = sequence_length(bytes);
    if (length == 0) append_utf8(text, replacement_character);
    text.append(bytes.substr(0, length));
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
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
  const bool wide = bytes.size() >= 4;
  std::string text;
  if (bytes.starts_with("\xFF\xFE") || (wide && bytes[0] != 0 && bytes[1] == 0 && bytes[3] == 0)) {
    text = from_utf16(bytes, 1);
  } else if (bytes.starts_with("\xFE\xFF") || (wide && bytes[1] != 0 && bytes[0] == 0 && bytes[2] == 0)) {
    text = from_utf16(bytes, 0);
  } else {
    text = valid_utf8(bytes);
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n");
}

}  // namespace crashbisect::inline base

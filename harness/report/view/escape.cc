#include "report/view/escape.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/text.h"

namespace crashbisect::report {
namespace {

bool begins_character(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) != 0x80; }

// More backticks than `text` has in a row.
std::string fence_for(std::string_view text, size_t at_least) {
  size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    at_least = std::max(at_least, run + 1);
  }
  return std::string(at_least, '`');
}

std::string markdown_code(const std::string& text) {
  if (text.empty()) return {};
  const auto fence = fence_for(text, 1);
  const std::string space = contains(text, "`") ? " " : "";
  return fence + space + text + space + fence;
}

std::string markdown_word(const std::string& word) {
  // A backslash doesn't stop GitHub from making a mention, a reference or a link. Only code does.
  static const RE2 live(R"(@|#\d|://|(?i:www\.|gh-\d)|:\w+:)");
  if (RE2::PartialMatch(word, live)) return markdown_code(word);
  std::string result;
  for (const char c : word) {
    if (std::string_view("\\`*_[]<>&~#$").find(c) != std::string_view::npos) result += '\\';
    result += c;
  }
  return result;
}

}  // namespace

std::string as_literal(std::string_view text) {
  return std::string(literal_mark).append(text).append(literal_mark);
}

std::string on_one_line(const std::string& text) {
  return replace_all(replace_all(text, "\n", " "), "\t", " ");
}

std::string cut_to(std::string_view text, size_t width) {
  if (text_width(text) <= width) return std::string(text);
  size_t end = 0;
  for (size_t seen = 0; !begins_character(text[end]) || seen + 3 < width; ++end) {
    if (begins_character(text[end])) ++seen;
  }
  return std::string(text.substr(0, end)) + "...";
}

std::string escape_plain(const std::string& text) { return replace_all(text, literal_mark, ""); }

std::string escape_xml(const std::string& text) {
  auto result = replace_all(escape_plain(text), "&", "&amp;");
  for (const auto& [from, to] : {std::pair{"<", "&lt;"},
                                 {">", "&gt;"},
                                 {"\"", "&quot;"},
                                 {"'", "&#39;"},
                                 // Valid UTF-8, but not characters of XML.
                                 {"\xEF\xBF\xBE", "\xEF\xBF\xBD"},
                                 {"\xEF\xBF\xBF", "\xEF\xBF\xBD"}}) {
    result = replace_all(result, from, to);
  }
  return result;
}

std::string escape_html(const std::string& text) {
  std::string result;
  bool literal = false;
  for (const auto& piece : split(text, literal_mark.front())) {
    result += literal ? "<code>" + escape_xml(piece) + "</code>" : escape_xml(piece);
    literal = !literal;
  }
  return result;
}

std::string escape_markdown(const std::string& text) {
  std::string result;
  bool literal = false;
  for (const auto& piece : split(on_one_line(text), literal_mark.front())) {
    auto words = split(piece, ' ');
    for (auto& word : words) word = markdown_word(word);
    const auto next = literal ? markdown_code(piece) : join(words, " ");
    // Two fences that touch would be read as one longer one.
    if (result.ends_with('`') && next.starts_with('`')) result += ' ';
    result += next;
    literal = !literal;
  }
  return std::string(trim(result));
}

std::string escape_markdown_cell(const std::string& text) {
  return replace_all(escape_markdown(text), "|", "\\|");
}

std::string markdown_block(std::string_view text, std::string_view language) {
  const auto fence = fence_for(text, 3);
  if (text.ends_with('\n')) text.remove_suffix(1);
  return fence + std::string(language) + "\n" + escape_plain(std::string(text)) + "\n" + fence;
}

}  // namespace crashbisect::report

#include "env/index/page.h"

#include <re2/re2.h>

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "env/json.h"

namespace crashbisect::env {
namespace {

constexpr size_t day_length = 10;

std::string html_unescaped(std::string text) {
  static const std::pair<const char*, const char*> entities[] = {
      {"&lt;", "<"},  {"&gt;", ">"},  {"&#60;", "<"},  {"&#62;", ">"},  {"&#61;", "="}, {"&#x3D;", "="},
      {"&#33;", "!"}, {"&#43;", "+"}, {"&#x2B;", "+"}, {"&#x2F;", "/"}, {"&amp;", "&"}};
  if (!contains(text, "&")) return text;
  for (const auto& [entity, character] : entities) text = replace_all(text, entity, character);
  return text;
}

ListedFile file_of_anchor(re2::StringPiece attributes) {
  static const RE2 attribute(R"re(([\w-]+)(?:\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+)))?)re", RE2::Latin1);
  ListedFile file;
  for (std::string key, a, b, c; RE2::FindAndConsume(&attributes, attribute, &key, &a, &b, &c);) {
    key = lower(key);
    std::string value = html_unescaped(a + b + c);
    if (key == "href") {
      value = value.substr(0, value.find_first_of("#?"));
      file.name = percent_decoded(value.substr(value.rfind('/') + 1));
    }
    if (key == "data-requires-python") file.requires_python = value;
    if (key == "data-upload-time") file.date = value.substr(0, day_length);
    if (key == "data-yanked") file.yanked = true;
  }
  return file;
}

std::vector<ListedFile> parse_html_page(std::string_view page) {
  static const RE2 anchor(R"((?is)<!--.*?-->|<a\s((?:"[^"]*"|'[^']*'|[^>"'])*)>)", RE2::Latin1);
  std::vector<ListedFile> files;
  re2::StringPiece rest(page.data(), page.size());
  for (re2::StringPiece attributes; RE2::FindAndConsume(&rest, anchor, &attributes);) {
    ListedFile file = file_of_anchor(attributes);
    if (!file.name.empty()) files.push_back(std::move(file));
  }
  return files;
}

std::vector<ListedFile> parse_json_page(std::string_view page) {
  const JsonView document = JsonView::parse(page);
  if (!document.has("files")) throw Error("its answer is neither HTML nor the JSON of the Simple API");
  std::vector<ListedFile> files;
  for (const auto& file : document["files"].items()) {
    files.push_back({.name = file["filename"].text(),
                     .requires_python = file["requires-python"].text(),
                     .date = file["upload-time"].text().substr(0, day_length),
                     .yanked = file["yanked"].is_true() || !file["yanked"].text().empty()});
  }
  return files;
}

}  // namespace

std::vector<ListedFile> parse_index_page(std::string_view page) {
  return trim(page).starts_with('{') ? parse_json_page(page) : parse_html_page(page);
}

}  // namespace crashbisect::env

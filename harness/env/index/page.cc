#include "env/index/page.h"

#include <re2/re2.h>

#include <map>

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

// The version in "name-1.0.tar.gz". Old names hold dashes and dots, so each dash is tried.
std::optional<Version> source_archive_version(std::string_view file, const std::string& package) {
  for (const std::string_view ending : {".tar.gz", ".zip", ".tar.bz2", ".tgz", ".tar.xz"}) {
    if (!file.ends_with(ending)) continue;
    file.remove_suffix(ending.size());
    for (size_t dash = file.find('-'); dash != std::string_view::npos; dash = file.find('-', dash + 1)) {
      if (normalize_name(file.substr(0, dash)) == package) return Version::parse(file.substr(dash + 1));
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<ListedFile> parse_index_page(std::string_view page) {
  return trim(page).starts_with('{') ? parse_json_page(page) : parse_html_page(page);
}

std::vector<Release> releases_among(const std::vector<ListedFile>& files, const std::string& package,
                                    const WheelTarget& target, SourceArchives archives) {
  std::map<Version, Release> by_version;
  for (const auto& file : files) {
    const auto wheel = parse_wheel_name(file.name);
    if (wheel && wheel->package != package) continue;
    const auto version = wheel ? Version::parse(wheel->version) : source_archive_version(file.name, package);
    if (!version) continue;
    const bool usable = (wheel ? wheel_fits(*wheel, target) : archives == SourceArchives::buildable) &&
                        satisfies(target.python, file.requires_python);
    Release& release =
        by_version.try_emplace(*version, Release{version->text(), true, false, file.date}).first->second;
    release.yanked = release.yanked && file.yanked;
    release.installable = release.installable || usable;
    if (!file.date.empty() && (release.date.empty() || file.date < release.date)) release.date = file.date;
  }
  std::vector<Release> releases;
  for (auto& [version, release] : by_version) releases.push_back(std::move(release));
  return releases;
}

}  // namespace crashbisect::env

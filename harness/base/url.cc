#include "base/url.h"

#include <curl/curl.h>
#include <re2/re2.h>

#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace crashbisect::inline base {
namespace {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;

// Empty if the URL lacks that part, or can't be parsed.
std::string url_part(std::string_view url, CURLUPart part) {
  constexpr unsigned lenient =
      CURLU_DEFAULT_SCHEME | CURLU_NON_SUPPORT_SCHEME | CURLU_ALLOW_SPACE | CURLU_PATH_AS_IS;
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  char* text = nullptr;
  if (curl_url_set(parsed.get(), CURLUPART_URL, std::string(url).c_str(), lenient) != CURLUE_OK ||
      curl_url_get(parsed.get(), part, &text, 0) != CURLUE_OK) {
    return "";
  }
  return CurlText(text, curl_free).get();
}

}  // namespace

std::string percent_encoded(std::string_view text) {
  const CurlText encoded(curl_easy_escape(nullptr, std::string(text).c_str(), static_cast<int>(text.size())),
                         curl_free);
  if (!encoded) throw Error("the text is too long for a URL");
  return encoded.get();
}

std::string percent_decoded(std::string_view text) {
  int size = 0;
  const CurlText decoded(
      curl_easy_unescape(nullptr, std::string(text).c_str(), static_cast<int>(text.size()), &size),
      curl_free);
  if (!decoded) throw Error("the text is too long for a URL");
  return {decoded.get(), static_cast<size_t>(size)};
}

bool is_url_text(std::string_view text) {
  static const RE2 form(R"(^[A-Za-z][\w+.-]*://)");
  return RE2::PartialMatch(std::string(text), form);
}

std::optional<std::string> local_path_of(std::string_view location) {
  if (location.starts_with("file:/")) {
    if (const std::string path = url_part(location, CURLUPART_PATH); !path.empty())
      return percent_decoded(path);
  }
  if (contains(location, "://")) return std::nullopt;
  return fs::absolute(location).string();
}

std::string as_url(std::string_view location) {
  const auto path = local_path_of(location);
  // uv's variables separate URLs by spaces or commas.
  if (!path) return replace_all(replace_all(location, " ", "%20"), ",", "%2C");
  return "file://" + replace_all(percent_encoded(*path), "%2F", "/");
}

SplitUrl split_credentials(std::string_view url) {
  // Not through libcurl, which refuses a password with an unescaped @. pip and uv accept one.
  static const RE2 pattern("([^/]*://)([^/:]*)(?::([^/]*))?@([^@/]*(?:/.*)?)");
  std::string scheme, user, password, rest;
  if (!RE2::FullMatch(std::string(url), pattern, &scheme, &user, &password, &rest)) {
    return {.bare = std::string(url)};
  }
  return {scheme + rest, percent_decoded(user), percent_decoded(password)};
}

std::string with_credentials(const SplitUrl& url) {
  const size_t scheme = url.bare.find("://");
  if (scheme == std::string::npos || (url.user.empty() && url.password.empty())) return url.bare;
  const std::string login =
      percent_encoded(url.user) + (url.password.empty() ? "" : ":" + percent_encoded(url.password));
  return url.bare.substr(0, scheme + 3) + login + "@" + url.bare.substr(scheme + 3);
}

std::string host_of(std::string_view url) {
  const std::string bare = split_credentials(url).bare;
  const std::string port = url_part(bare, CURLUPART_PORT);
  return lower(url_part(bare, CURLUPART_HOST)) + (port.empty() ? "" : ":" + port);
}

}  // namespace crashbisect::inline base

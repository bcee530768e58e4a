#include "env/index/url.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <cctype>

#include "base/files.h"
#include "base/secrets.h"
#include "base/text.h"

namespace crashbisect::env {

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (std::isalnum(byte) || contains("-._~/", {&c, 1})) {
      encoded += c;
    } else {
      encoded += fmt::format("%{:02X}", byte);
    }
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  const auto is_hex = [&](size_t at) {
    return at < text.size() && std::isxdigit(static_cast<unsigned char>(text[at]));
  };
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '%' && is_hex(i + 1) && is_hex(i + 2)) {
      decoded += static_cast<char>(std::stoi(std::string(text.substr(i + 1, 2)), nullptr, 16));
      i += 2;
    } else {
      decoded += text[i];
    }
  }
  return decoded;
}

std::optional<std::string> local_path_of(std::string_view location) {
  for (const std::string_view scheme : {"file://localhost/", "file:///", "file:/"}) {
    if (location.starts_with(scheme)) return percent_decoded(location.substr(scheme.size() - 1));
  }
  if (contains(location, "://")) return std::nullopt;
  return fs::absolute(location).string();
}

std::string as_url(std::string_view location) {
  const auto path = local_path_of(location);
  // uv's variables separate URLs by spaces or commas.
  if (!path) return replace_all(replace_all(location, " ", "%20"), ",", "%2C");
  return "file://" + percent_encoded(*path);
}

SplitUrl split_credentials(std::string_view url) {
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
  return url.bare.substr(0, scheme + 3) + replace_all(login, "/", "%2F") + "@" + url.bare.substr(scheme + 3);
}

std::string host_of(std::string_view url) {
  std::string rest = split_credentials(url).bare;
  if (const size_t scheme = rest.find("://"); scheme != std::string::npos) rest.erase(0, scheme + 3);
  return lower(rest.substr(0, rest.find('/')));
}

std::string fit_to_show(std::string_view text) {
  static const RE2 login(R"(://[^/\s]*@)");
  static const RE2 conda_token(R"((://[^/\s]+)/t/[^/\s]+)");
  std::string shown = printable(text);
  RE2::GlobalReplace(&shown, login, "://");
  RE2::GlobalReplace(&shown, conda_token, "\\1");
  SecretMask mask;
  mask.learn(current_variables());
  return mask.mask(shown);
}

}  // namespace crashbisect::env

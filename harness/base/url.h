// URLs: percent coding, file URLs, credentials and hosts.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace crashbisect::inline base {

// Writes every byte but letters, digits and "-._~" as %XX.
std::string percent_encoded(std::string_view text);
std::string percent_decoded(std::string_view text);

// Whether `text` begins with SCHEME://.
bool is_url_text(std::string_view text);
// The absolute path that a path or a file URL names. Nothing for any other URL.
std::optional<std::string> local_path_of(std::string_view location);
// A path becomes a file URL; a URL stays.
std::string as_url(std::string_view location);

struct SplitUrl {
  std::string bare{};  // the URL without its credentials
  std::string user{};
  std::string password{};
};
SplitUrl split_credentials(std::string_view url);
std::string with_credentials(const SplitUrl& url);
// "host" or "host:port".
std::string host_of(std::string_view url);

}  // namespace crashbisect::inline base

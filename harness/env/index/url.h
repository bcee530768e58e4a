// The little that we need to know of URLs.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace crashbisect::env {

// Every byte but letters, digits and "-._~/" as %XX.
std::string percent_encoded(std::string_view text);
std::string percent_decoded(std::string_view text);

// The path that a location names, unless it is a remote URL.
std::optional<std::string> local_path_of(std::string_view location);
// A path becomes a file URL; a URL stays.
std::string as_url(std::string_view location);

struct SplitUrl {
  std::string bare{};
  std::string user{};
  std::string password{};
};
SplitUrl split_credentials(std::string_view url);
std::string with_credentials(const SplitUrl& url);
// "host" or "host:port".
std::string host_of(std::string_view url);

// Text that is safe to store and to show: no credentials, no control characters.
std::string fit_to_show(std::string_view text);

}  // namespace crashbisect::env

// Bare copies of remote repositories, in the cache. They hold no URL, and so no credentials.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace crashbisect::env {

// A URL, or git@host:path.
bool is_remote_repository(std::string_view location);

// The folder of the URL's copy. It is an empty repository until the first fetch.
fs::path mirror_folder(const std::string& url, const fs::path& cache);
// Brings its branches and tags up to date. Safe for several runs at once, and after one that was killed.
void fetch_into_mirror(const std::string& url, const fs::path& cache);

}  // namespace crashbisect::env

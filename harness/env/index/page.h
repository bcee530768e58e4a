// The files that a Simple API page or a find-links page lists.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "env/installer.h"
#include "packaging/wheel_name.h"

namespace crashbisect::env {

struct ListedFile {
  std::string name{};
  std::string requires_python{};
  std::string date{};  // YYYY-MM-DD, if the page says
  bool yanked = false;
};

// Tells JSON from HTML by the content. Throws Error for JSON that isn't such a page.
std::vector<ListedFile> parse_index_page(std::string_view page);

enum class SourceArchives { ignored, buildable };
// The releases of `package` among `files`, oldest first.
std::vector<Release> releases_among(const std::vector<ListedFile>& files, const std::string& package,
                                    const WheelTarget& target, SourceArchives archives);

}  // namespace crashbisect::env

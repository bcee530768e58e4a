// The files that a Simple API page or a find-links page lists.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::env {

struct ListedFile {
  std::string name{};
  std::string requires_python{};
  std::string date{};  // YYYY-MM-DD, if the page says
  bool yanked = false;
};

// Tells JSON from HTML by the content. Throws Error for JSON that isn't such a page.
std::vector<ListedFile> parse_index_page(std::string_view page);

}  // namespace crashbisect::env

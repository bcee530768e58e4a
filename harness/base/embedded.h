// Files compiled into the binary: harness/*/embedded/, recipes/ and envs/.
#pragma once

#include <span>
#include <string_view>

namespace crashbisect::inline base {

struct EmbeddedFile {
  std::string_view name;  // "report/embedded/page.html", "recipes/two-locks/recipe.yaml", "envs/x.yaml"
  std::string_view content;
};

// Sorted by name.
std::span<const EmbeddedFile> embedded_files();
// The content of a file that must exist.
std::string_view embedded_file(std::string_view name);

}  // namespace crashbisect::inline base

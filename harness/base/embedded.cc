#include "base/embedded.h"

#include <algorithm>

#include "base/error.h"

namespace crashbisect::inline base {

std::string_view embedded_file(std::string_view name) {
  const auto files = embedded_files();
  const auto file = std::ranges::find(files, name, &EmbeddedFile::name);
  invariant(file != files.end(), name);
  return file->content;
}

}  // namespace crashbisect::inline base

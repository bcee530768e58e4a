#include "base/error.h"

#include <fmt/format.h>

#include <cerrno>
#include <system_error>

namespace crashbisect::inline base {

void throw_errno(std::string_view what) {
  const std::string cause = std::generic_category().message(errno);
  throw Error(fmt::format("{}: {}", what, cause));
}

void invariant(bool holds, std::string_view what, const char* file, int line) {
  if (holds) return;
  const std::string_view path = file;
  throw std::logic_error(fmt::format("{} ({}:{})", what, path.substr(path.rfind('/') + 1), line));
}

}  // namespace crashbisect::inline base

#pragma once

#include <string>
#include <string_view>

namespace crashbisect::inline base {

// SHA-256 in lower-case hex.
std::string sha256(std::string_view bytes);

}  // namespace crashbisect::inline base

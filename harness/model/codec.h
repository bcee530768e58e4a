// Model values as one line of JSON, for the store, the worker's pipe and bundles. Fields that are missing
// keep their defaults, so adding a field needs no migration; renaming one does.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::inline model {

// Defined for the types listed at the end of codec.cc.
template <typename T>
std::string encode(const T& value);

// Throws Error if `text` isn't such a value.
template <typename T>
T decode(std::string_view text);

}  // namespace crashbisect::inline model

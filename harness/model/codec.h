// Model values as one line of JSON, for the store, the worker's pipe and bundles. Fields that are missing
// keep their defaults, so adding a field needs no migration; renaming one does.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace crashbisect::inline model {

// Defined for the types listed at the end of codec.cc.
template <typename T>
std::string encode(const T& value);

// Throws Error if `text` isn't such a value.
template <typename T>
T decode(std::string_view text);

// Declares the enum, and `stored_names(Type)`, which lists the names of its values in order.
#define NAMED_ENUM(Type, ...)                                                                     \
  enum class Type { __VA_ARGS__ };                                                                \
  inline const std::vector<std::string>& stored_names(Type) {                                     \
    static const std::vector<std::string> names = split(replace_all(#__VA_ARGS__, " ", ""), ','); \
    return names;                                                                                 \
  }

template <typename Enum>
const std::string& name_of_value(Enum value) {
  return stored_names(value).at(static_cast<size_t>(value));
}

}  // namespace crashbisect::inline model

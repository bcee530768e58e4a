// Enums whose values are stored or looked up by name.
#pragma once

#include <string>
#include <vector>

#include "base/text.h"

namespace crashbisect::inline model {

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

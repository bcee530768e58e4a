// Declares which fields of a struct, and which values of an enum, are stored. Their names are a format: never
// rename one. model/codec.h does the storing.
#pragma once

#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/text.h"

namespace crashbisect::inline base {

// "a, b" as a list.
inline std::vector<std::string> listed_names(std::string_view list) {
  return split(replace_all(list, " ", ""), ',');
}

// Goes last in a struct.
#define STORED(...)                                          \
  static constexpr const char* stored_fields = #__VA_ARGS__; \
  auto fields() { return std::tie(__VA_ARGS__); }            \
  auto fields() const { return std::tie(__VA_ARGS__); }

// Declares the enum, and `stored_names(Type)`, which lists the names of its values in order.
#define NAMED_ENUM(Type, ...)                                                 \
  enum class Type { __VA_ARGS__ };                                            \
  inline const std::vector<std::string>& stored_names(Type) {                 \
    static const std::vector<std::string> names = listed_names(#__VA_ARGS__); \
    return names;                                                             \
  }

template <typename Enum>
const std::string& name_of_value(Enum value) {
  return stored_names(value).at(static_cast<size_t>(value));
}

}  // namespace crashbisect::inline base

#include "base/input/toml.h"

// The parser asserts things of its input before it checks them, such as that a key follows '['. With NDEBUG
// it would assume them instead.
#undef NDEBUG
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

#include <sstream>

#include "base/text.h"

namespace crashbisect::inline base {
namespace {

InputPlace place_in(const InputPlace& file, const toml::source_region& region) {
  return {file.file, static_cast<int>(region.begin.line), static_cast<int>(region.begin.column)};
}

Field field_of_toml(const toml::node& node, const InputPlace& file) {
  const InputPlace place = place_in(file, node.source());
  Field field{.kind = Field::Kind::scalar, .place = place, .key_place = place};
  node.visit([&]<typename Node>(const Node& value) {
    if constexpr (toml::is_table<Node>) {
      field.kind = Field::Kind::map;
      for (const auto& [key, item] : value) {
        Field& entry = field.children.emplace_back(field_of_toml(item, file));
        entry.key = key.str();
        entry.key_place = place_in(file, key.source());
      }
    } else if constexpr (toml::is_array<Node>) {
      field.kind = Field::Kind::list;
      for (const toml::node& item : value) field.children.push_back(field_of_toml(item, file));
    } else {
      field.scalar = (std::ostringstream() << std::boolalpha << value.get()).str();
      field.is_toml_string = toml::is_string<Node>;
    }
  });
  return field;
}

}  // namespace

Field parse_toml(const InputText& input) {
  try {
    return field_of_toml(toml::parse(input.text), input.place);
  } catch (const toml::parse_error& error) {
    throw TomlError(place_in(input.place, error.source()), printable(error.description()));
  }
}

const Field* find_dotted(const Field& table, std::string_view path) {
  const Field* found = &table;
  for (const std::string& key : split(path, '.'))
    found = found && found->kind == Field::Kind::map ? found->find(key) : nullptr;
  return found;
}

}  // namespace crashbisect::inline base

// A piece of the user's input that knows where it was written: a YAML value, a line of a list or a flag.
// Values stay text, so 3.10 is never a number. Every accessor refuses a wrong shape with a UserError.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace crashbisect::inline base {

struct InputFile {
  std::string name{};  // as messages show it
  fs::path folder{};   // what its relative paths start from
};

struct InputPlace {
  std::shared_ptr<const InputFile> file{};
  int line = 0;  // from 1; 0 for a flag or a whole file
  int column = 0;

  [[nodiscard]] std::string text() const;
  [[noreturn]] void fail(std::string_view cause) const;
};

struct Field {
  enum class Kind { null, scalar, list, map };

  Kind kind = Kind::null;
  std::string scalar{};
  std::vector<Field> children{};
  InputPlace place{};
  std::string key{};  // the map key that it stands under; a list's items have the list's
  InputPlace key_place{};
  bool is_toml_string = false;  // rather than a number, boolean or date

  // A flag's value. Its paths start from the current folder.
  static Field of_flag(const std::string& flag, std::string value);
  // Other text at the same place.
  [[nodiscard]] Field with_text(std::string value) const;
  // The key, as a value at its own place.
  [[nodiscard]] Field key_field() const;

  [[noreturn]] void fail(std::string_view cause) const { place.fail(cause); }

  [[nodiscard]] const std::string& text() const;
  [[nodiscard]] bool truth() const;
  // Absolute. A leading ~ is the home folder.
  [[nodiscard]] std::string path() const;
  [[nodiscard]] std::string existing_path() const;

  // A lone value counts as a list of one, and null as an empty list.
  [[nodiscard]] std::vector<Field> items() const;
  [[nodiscard]] std::vector<std::string> texts() const;

  // Null counts as an empty map.
  [[nodiscard]] const std::vector<Field>& entries() const;
  // Nothing if the key is missing or null.
  [[nodiscard]] const Field* find(std::string_view name) const;
  [[nodiscard]] std::string text_at(std::string_view name) const;
  [[nodiscard]] std::vector<Field> items_at(std::string_view name) const;
};

// The user's text for a message: in quotes, short and harmless to a terminal.
std::string cited(std::string_view text);

}  // namespace crashbisect::inline base

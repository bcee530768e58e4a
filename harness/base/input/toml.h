// Reads TOML into fields that know their line and column.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "base/input/text_file.h"

namespace crashbisect::inline base {

// A syntax error. Its parts are there for callers that word the message themselves.
struct TomlError : UserError {
  TomlError(const InputPlace& place, const std::string& description)
      : UserError(place.text() + ": this isn't valid TOML: " + description),
        line(place.line),
        cause(description) {}
  int line;
  std::string cause;
};

// A table becomes a map with its keys sorted. Numbers, booleans and dates become text. Throws TomlError.
Field parse_toml(const InputText& input);

// The value at a dotted path such as "tool.uv". Null if it is missing, or if a step isn't a table.
const Field* find_dotted(const Field& table, std::string_view path);

}  // namespace crashbisect::inline base

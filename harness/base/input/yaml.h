// YAML, and so JSON, as located fields. Aliases and merge keys are expanded; duplicate keys are refused.
#pragma once

#include "base/input/text_file.h"

namespace crashbisect::inline base {

// Far above any real recipe, and low enough that the parser gets there within a second.
inline constexpr size_t max_yaml_bytes = size_t{512} << 10U;
inline constexpr size_t max_yaml_depth = 32;
inline constexpr size_t max_yaml_values = 100'000;  // with aliases expanded

Field parse_yaml(const InputText& input);

// A double-quoted YAML scalar that reads back as `text`, on one line.
std::string quoted_for_yaml(std::string_view text);

}  // namespace crashbisect::inline base

// The user's text files, read within limits and decoded to UTF-8 with LF.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/input/field.h"

namespace crashbisect::inline base {

// A lock with every hash of a thousand packages is about 3 MiB.
inline constexpr size_t max_input_bytes = size_t{8} << 20U;

struct InputText {
  std::string text{};
  InputPlace place{};  // the whole file

  // Each line that isn't blank, trimmed, at its place.
  [[nodiscard]] std::vector<Field> lines() const;
};

// The file that `path` names. It may be a pipe.
InputText read_input(const Field& path);
InputText decode_input(std::string_view bytes, const InputFile& file);
// Text that is already decoded. Messages call it `name`.
InputText named_input(std::string text, const std::string& name);

}  // namespace crashbisect::inline base

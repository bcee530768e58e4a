// Reads files as they were in earlier commits. A name of the form REVISION:FILE means what it does to `git
// show`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/input/text_file.h"

namespace crashbisect::env {

// FILE of a name of the form REVISION:FILE. Nothing if it has no colon, or is itself a file or folder.
std::optional<std::string> file_of_revision_name(const std::string& name);

// FILE is looked for from the current folder, and then from the top of its repository. Paths in the text
// start from FILE's folder as it is now. Throws UserError.
InputText read_revision_file(const std::string& name);

// What a file has held in the last commits of its checkout: each content once, the latest first, and at most
// `most` of them. Empty outside a checkout.
std::vector<InputText> read_file_history(const fs::path& file, size_t most);

}  // namespace crashbisect::env

// Files that the user names for our output, with -o or --bundle. This decides which files may be replaced.
//
// A file may be replaced if crashbisect wrote it and nobody has edited it since, or if the user agrees. Ours
// are known by the hash of what we wrote, which is kept in an extended attribute of the file. Where the file
// system has no such attributes, it is kept in the default cache.
#pragma once

#include <string_view>

#include "base/files.h"
#include "cli/command.h"

namespace crashbisect::cli {

enum class Overwrite {
  ask,     // on a terminal; without one the file is refused
  agreed,  // the user gave --overwrite
};

Option overwrite_option(bool& target);

// Call it before the work that the file is for. Throws UserError if the file can't be written or may not be
// replaced. The user's agreement holds for this process, and for the content that the file has now.
void reserve_output(const fs::path& path, Overwrite overwrite);
// The same for each file in a folder, if there is one.
void reserve_outputs_in(const fs::path& folder, Overwrite overwrite);

// Writes the file. If it may not be replaced any more, because it was made or edited in the meantime, the
// content goes to a file beside it ("small.1.py" for "small.py"), and that is said once. Returns the path
// written.
fs::path write_output(const fs::path& path, std::string_view content);
// Removes the file only if it may be replaced.
void remove_output(const fs::path& path);

}  // namespace crashbisect::cli

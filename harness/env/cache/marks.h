// Proof that crashbisect made an item of the cache. Nothing is removed without it.
//
// An item is CACHE/FOLDER/NAME, with all that is in it. Its mark is an empty file in CACHE/.crashbisect-marks
// that names it. The mark is written before the item is begun, so it covers a half-made one. It lies outside
// the item, because uv and conda build only in empty folders, and so that a copy of an item has no mark.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"

namespace crashbisect::env {

// Marks an item that is about to be made, makes the folder above it, and returns the item's path. `name` must
// hold a cache key, so that no file of the user's has it by chance.
fs::path mark_item(const fs::path& cache, const char* folder, const std::string& name);
// Removes the item's mark, unless the item still exists.
void unmark_removed_item(const fs::path& item);

// Whether the item has a mark, or a content that proves it ours. A symbolic link is never ours.
bool is_our_item(const fs::path& item);

// When the first item of this cache was marked.
std::optional<fs::file_time_type> time_of_first_mark(const fs::path& cache);

}  // namespace crashbisect::env

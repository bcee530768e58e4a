// Recognizes items of ours that have no mark: scratch space, and all that crashbisect 1.0 made.
//
// A name that looks like a key proves nothing. Each rule here needs the exact form of the name, and something
// that goes with it only if we made it, such as the lock file that we took under the same key.
#pragma once

#include <vector>

#include "base/files.h"

namespace crashbisect::env {

// `item` is CACHE/FOLDER/NAME. It changes nothing.
bool content_proves_ours(const fs::path& item);

// The folders in which crashbisect 1.0 had uv and conda keep their downloads. One that is older than our use
// of the cache, or that holds anything besides what those tools write, is left out.
std::vector<fs::path> unmarked_downloads(const fs::path& cache);

}  // namespace crashbisect::env

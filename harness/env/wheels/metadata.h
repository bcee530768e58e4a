// Reads a wheel's metadata, and writes wheels that hold only metadata.
#pragma once

#include "base/files.h"
#include "env/probe.h"

namespace crashbisect::env {

// Name, version and requirements. Throws UserError if the file is no wheel.
Distribution read_wheel_metadata(const fs::path& wheel);

// Writes a wheel with that metadata and no code, and returns its path. It lets uv resolve around a package
// that is already there, without asking any index about it.
fs::path write_stub_wheel(const Distribution& distribution, const fs::path& folder);

}  // namespace crashbisect::env

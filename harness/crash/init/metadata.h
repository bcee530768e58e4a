// A script's inline metadata (PEP 723).
#pragma once

#include <string>
#include <string_view>

#include "crash/init/script.h"

namespace crashbisect::crash {

// `declared` is false if `source` has none. `name` begins the message of a UserError.
ScriptNeeds read_inline_metadata(std::string_view source, const std::string& name);

}  // namespace crashbisect::crash

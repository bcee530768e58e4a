// Formats the findings of `crashbisect triage` for the terminal.
#pragma once

#include <string>

#include "crash/log/reader.h"

namespace crashbisect::crash {

// Plain text that can't drive a terminal. `log_name` is "-" for standard input.
std::string triage_text(const LogReading& log, const std::string& log_name);

}  // namespace crashbisect::crash

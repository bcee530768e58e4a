// The one part of log reading that touches the disk.
#pragma once

#include <string>

#include "crash/log/reader.h"

namespace crashbisect::crash {

// Reads a file or a pipe, or standard input for "-", and masks the credentials in what it found. Throws
// UserError if it can't be read or isn't text.
LogReading read_log_file(const std::string& path);

}  // namespace crashbisect::crash

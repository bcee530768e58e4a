// From the command line to the command to run.
#pragma once

#include <string>
#include <vector>

#include "cli/command.h"

namespace crashbisect::cli {

// Fills in the options of the command that `arguments` name, and returns it. Returns null after printing
// help or the version. Throws UserError.
const Command* parse_command_line(const std::vector<Command>& commands, std::vector<std::string> arguments);

}  // namespace crashbisect::cli

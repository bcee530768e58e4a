#include "cli/command.h"
#include "cli/follow_up.h"
#include "cli/result.h"

namespace crashbisect::cli {

Command explain_command() { return {.name = "explain"}; }

int explain_exit_code(const Summary&) { return exit_code::ok; }

}  // namespace crashbisect::cli

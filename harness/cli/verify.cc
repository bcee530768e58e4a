#include "cli/command.h"
#include "cli/follow_up.h"
#include "cli/result.h"

namespace crashbisect::cli {

Command verify_command() { return {.name = "verify"}; }

int verify_exit_code(const Summary&) { return exit_code::ok; }

}  // namespace crashbisect::cli

#include "cli/command.h"
#include "cli/follow_up.h"
#include "cli/result.h"

namespace crashbisect::cli {

Command reduce_command() { return {.name = "reduce"}; }

FindingsHandler findings_handler(const Plan&) { return {}; }

int reduce_exit_code(const Summary&) { return exit_code::ok; }

}  // namespace crashbisect::cli

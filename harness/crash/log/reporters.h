// Who says that a child died, and how far to believe it. The rules marked `child_died` only find the words.
#pragma once

#include <string_view>

#include "crash/log/scan.h"

namespace crashbisect::crash {

// Fills in the dialect and the pid of `match`, and says whether the line can be nothing but a launcher's
// report (firm), is probably some program's (weak), or only talks of a death (none).
Proof weigh_report(RuleMatch& match, std::string_view line);

}  // namespace crashbisect::crash

// A signature with its stacks and logs, as text.
#pragma once

#include <cstddef>

#include "model/summary.h"
#include "report/view/view.h"

namespace crashbisect::report {

struct EvidenceLimits {
  size_t frames = 0;         // of each stack
  size_t threads = 0;        // besides the faulting one
  size_t log_lines = 0;      // the last ones of each stream
  bool from_module = false;  // the native stack starts where it enters the library that failed
};

// Has `headline`, `count`, `where` and `fault`, and the blocks `native`, `python`, `threads`, `errors` and
// `output`.
View signature_view(const RunRecord& record, const SignatureSummary& signature, EvidenceLimits limits);

}  // namespace crashbisect::report

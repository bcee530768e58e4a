// What the Markdown and the HTML report both show, beyond the overview.
#pragma once

#include <cstddef>

#include "model/summary.h"
#include "report/view/view.h"

namespace crashbisect::report {

// The overview, the two sides and the newest release, how to reproduce, the difference between the
// environments, suspect commits, the matrix and the machine. No list has many more than `most_rows` items.
View facts_of(const RunRecord& record, size_t most_rows);

}  // namespace crashbisect::report

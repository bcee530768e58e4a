// In format 2, each step of a diagnosis was a run of its own. Those runs open as they are. To go on with one,
// their trials are gathered in the first, and the others then point to it.
#pragma once

#include <optional>

#include "store/run_store.h"

namespace crashbisect::store {

struct RunToResume {
  fs::path folder;
  bool is_over = false;  // it came to its end and nothing more is asked, so its result only needs printing
};

// `folder`, unless it is a step of such a diagnosis. Then it is the first run, or if all is over, the search
// whose report has the findings.
RunToResume run_to_resume(const fs::path& folder, bool wants_more);

// If `first`, which is claimed, is the first run of such a diagnosis: gathers the trials, and returns the
// plan to go on with. That is still to be completed and saved.
std::optional<Plan> gather_old_diagnosis(RunStore& first);

}  // namespace crashbisect::store

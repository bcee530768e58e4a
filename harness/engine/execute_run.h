// Takes a planned run as far as it goes, and stores its summary.
#pragma once

#include "engine/scheduler.h"

namespace crashbisect::engine {

// `plan` is the stored one with its secrets put back. The summary is stored also when this throws because
// the user stopped us or the machinery failed.
Summary execute_run(Plan plan, store::RunStore& store, const Services& services);

// The summary of the trials that are stored, for a run that is going on or was killed. Runs nothing.
Summary summarize_stored_run(store::RunStore& store, const Services& services);

}  // namespace crashbisect::engine

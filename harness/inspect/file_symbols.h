// Names frames from the libraries' files, when their process is gone.
#pragma once

#include <vector>

#include "model/stack.h"

namespace crashbisect::inspect {

// Fills in `function` and `build_id`. Each frame's `offset` is a return address, as its file counts
// addresses.
void name_from_files(const std::vector<NativeFrame*>& frames);

}  // namespace crashbisect::inspect

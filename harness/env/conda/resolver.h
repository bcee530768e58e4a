// From a request to the conda entries of its lock.
#pragma once

#include <variant>

#include "env/cache/resolutions.h"
#include "env/conda/conda.h"

namespace crashbisect::env {

// Applies the pins of packages that `spec.conda` names. `spec.python` must be a version, or empty.
std::variant<Resolution, Unbuildable> resolve_conda(const ResolveRequest& request, Conda& conda);

}  // namespace crashbisect::env

// Guesses which commits brought and fixed the crash of a finished bisect, without building any.
#pragma once

#include <optional>

#include "model/summary.h"

namespace crashbisect::cli {

// Nothing unless the answer has an edge between two releases of a package. Without a repository in the
// recipe, it offers at a terminal to clone the one that the wheel names; failing that, the result has only
// that URL. A repository that can't be read is a `failure` in the result, and never an exception.
std::optional<Suspects> find_suspects(const RunRecord& record);

}  // namespace crashbisect::cli

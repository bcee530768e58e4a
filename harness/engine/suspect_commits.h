// Guesses which commits brought and fixed the crash of a finished bisect, without building any.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "model/summary.h"

namespace crashbisect::engine {

// Nothing unless the answer has an edge between two releases of a package. Without a repository in the
// recipe, it asks whether to clone the one that the wheel names; failing that, the result has only
// that URL. A repository that can't be read is a `failure` in the result, and never an exception.
std::optional<Suspects> find_suspects(const RunRecord& record,
                                      const std::function<bool(const std::string& url)>& agrees_to_clone);

}  // namespace crashbisect::engine

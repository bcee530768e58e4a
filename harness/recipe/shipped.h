// The recipes and environments that are compiled in.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace crashbisect::recipe {

std::vector<std::string> shipped_environment_names();

// The path under `cache` of a shipped file such as "envs/x.yaml", with all the others beside it.
std::optional<std::string> unpack_shipped(const std::string& name, const std::string& cache);

}  // namespace crashbisect::recipe

#pragma once

#include <optional>
#include <string_view>

namespace crashbisect::inline model {

// How a trial ended.
enum class Outcome { pass, crash, hang, error, oom, killed, unbuildable, unsupported };

std::string_view outcome_name(Outcome outcome);
std::optional<Outcome> parse_outcome(std::string_view name);

}  // namespace crashbisect::inline model

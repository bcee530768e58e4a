#include "model/outcome.h"

#include <algorithm>
#include <array>

namespace crashbisect::inline model {
namespace {

constexpr std::array<std::string_view, 8> outcome_names{"pass", "crash",  "hang",        "error",
                                                        "oom",  "killed", "unbuildable", "unsupported"};

}  // namespace

std::string_view outcome_name(Outcome outcome) { return outcome_names.at(static_cast<size_t>(outcome)); }

std::optional<Outcome> parse_outcome(std::string_view name) {
  const auto* const found = std::ranges::find(outcome_names, name);
  if (found == outcome_names.end()) return std::nullopt;
  return static_cast<Outcome>(found - outcome_names.begin());
}

}  // namespace crashbisect::inline model

#include "model/answer.h"

#include <array>

namespace crashbisect::inline model {

std::string_view status_name(Status status) {
  constexpr std::array<std::string_view, 5> names{"found", "range", "not-reproduced", "no-boundary",
                                                  "inconclusive"};
  return names.at(static_cast<size_t>(status));
}

}  // namespace crashbisect::inline model

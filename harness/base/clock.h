// Time, behind an interface so that tests can script it.
#pragma once

#include <string>

namespace crashbisect::inline base {

// Seconds on a clock that never goes back.
double monotonic_seconds();
// The current time as 2024-05-01T12:00:00Z.
std::string utc_now();

class Clock {
 public:
  virtual ~Clock() = default;
  [[nodiscard]] virtual double now() const { return monotonic_seconds(); }
};

}  // namespace crashbisect::inline base

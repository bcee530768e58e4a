// A yes-or-no question about one point: does it hit?
#pragma once

#include "engine/scheduler.h"

namespace crashbisect {

struct Check {
  RowCount count{};
  bool complete = false;

  [[nodiscard]] bool hit() const { return count.hits() > 0; }
  // Enough clean trials, and no hit.
  bool clean = false;
};

// Runs trials at `probe` until one hits or `enough` are clean, or it is plain that they say nothing.
Check check_point(Lab& lab, const std::string& stage, const Probe& probe, const Aim& aim, int enough);

// How many clean trials tell a point from `bad` at `confidence`, going by the rate that `bad` has shown.
int trials_to_tell_from(const Lab& lab, const Probe& bad, const Aim& aim, double confidence);

}  // namespace crashbisect

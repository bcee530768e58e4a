#include "engine/timeouts.h"

#include <algorithm>

namespace crashbisect::engine {
namespace {

// Passes vary with load and cold file caches, but seldom by a factor of five.
constexpr double slowest_pass_factor = 5;
// Below this, a busy machine alone can make a short trial overrun.
constexpr double shortest_limit = 3;
// Before any trial has passed, for a recipe without a timeout.
constexpr double first_limit = 300;
// The rerun's time, where the recipe sets none: enough that a release which is merely slow still passes.
constexpr double patience_factor = 6;
constexpr double least_patience = 60;

}  // namespace

TimeLimit time_limit(const Recipe& recipe, const TrialHistory& history, const PointHistory* entry) {
  const Workload& workload = recipe.workload;
  const bool ours_to_choose = !workload.wrapped || recipe.expect.hang || workload.timeout > 0;
  if (workload.survive > 0 || !ours_to_choose) return {workload.timeout};

  const bool has_passed = history.slowest_pass() > 0;
  if (!has_passed && (workload.timeout > 0 || workload.wrapped)) return {workload.timeout};
  const double learnt =
      has_passed ? std::max(shortest_limit, slowest_pass_factor * history.slowest_pass()) : first_limit;
  const double patient =
      workload.timeout > 0 ? workload.timeout : std::max(least_patience, patience_factor * learnt);
  const bool in_doubt = entry != nullptr && entry->overran && !entry->hang_confirmed;
  // A limit that saves less than half isn't worth a rerun.
  if (in_doubt || 2 * learnt > patient) return {patient};
  return {learnt, true};
}

}  // namespace crashbisect::engine

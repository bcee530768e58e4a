// What a strategy makes of the evidence: an answer so far, and the one trial that it wants next.
#pragma once

#include <optional>
#include <utility>

#include "search/model/edge_belief.h"

namespace crashbisect::search {

struct SearchStep {
  Finding finding{};
  std::optional<Position> probe{};  // unset: settled
  // The edge being sought. Without a belief, trials that are running are expected to be clean.
  Route route{};
  EdgeBelief belief{};
  double trials_to_confirm = 0;  // beside those that it takes to find the edge
  int edges_after = 0;           // still to be sought when this one is settled

  [[nodiscard]] bool settled() const { return !probe; }
};

inline SearchStep step_to(Position probe) {
  SearchStep step;
  step.probe = std::move(probe);
  return step;
}

}  // namespace crashbisect::search

// What is believed of an edge on a line, and which trial teaches most about it.
#pragma once

#include <vector>

#include "search/model/line.h"

namespace crashbisect::search {

// The hypothesis that the edge lies in one stretch.
struct EdgeOdds {
  int first = 0;
  int last = 0;
  double mass = 0;
  double before = 0;  // the rate below the edge, if so
  double after = 0;   // the rate from the edge on
  bool tried = false;
  int broken_sides = 0;

  [[nodiscard]] int size() const { return last - first + 1; }
};

using EdgeBelief = std::vector<EdgeOdds>;

// `mass` is a logarithm, as yet without the normalization.
EdgeOdds odds_for(const Stretch& stretch, double mass, double before, double after);
// Turns such masses into probabilities.
void normalize_logs(EdgeBelief& belief);

// The index that gives the most information about the edge per second.
int most_telling_index(const SearchEvidence& evidence, const Route& route, const EdgeBelief& belief);
// The indices that are likely to be wanted next, whichever way the trials at `probe` go.
std::vector<int> indices_after(const EdgeBelief& belief, int probe);

double mass_up_to(const EdgeBelief& belief, int index);
double mean_rate_after(const EdgeBelief& belief);
double edge_entropy_bits(const EdgeBelief& belief);

}  // namespace crashbisect::search

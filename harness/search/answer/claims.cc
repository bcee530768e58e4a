#include "search/answer/claims.h"

#include <algorithm>
#include <cmath>

#include "base/binomial.h"
#include "search/model/constants.h"

namespace crashbisect::search {
namespace {

double confidence_for_candidate(double confidence, int points, int steps_back) {
  const double share =
      steps_back == 0 ? first_candidate_share : (1 - first_candidate_share) * std::pow(0.5, steps_back);
  return 1 - (1 - confidence) * share / points;
}

}  // namespace

int clean_trials_needed(double rate, double confidence, int points, int steps_back) {
  return trials_to_become_candidate +
         trials_to_exclude(rate, confidence_for_candidate(confidence, points, steps_back));
}

double rate_confirmed_by(int clean, double confidence, int points, int steps_back) {
  return rate_excluded_by(clean - trials_to_become_candidate,
                          confidence_for_candidate(confidence, points, steps_back));
}

double chance_of_such_a_split(HitCount first, int misses) {
  double chance = 1;
  for (int hit = 0; hit < first.hits; ++hit)
    chance *= static_cast<double>(first.trials() - hit) / (first.trials() + misses - hit);
  return chance;
}

bool stopped_hitting(HitCount until_last_hit, int misses_since, double min_rate) {
  if (until_last_hit.hits == 0) return false;
  return chance_of_such_a_split(until_last_hit, misses_since) <= false_stop_risk ||
         misses_since >= trials_to_exclude(std::min(min_rate, rarest_repeated_rate), 0.99);
}

bool rates_differ(HitCount a, HitCount b) {
  if (a.trials() == 0 || b.trials() == 0) return false;
  // Given how many hits there were, one rate would divide them as the trials are divided.
  const double share = static_cast<double>(a.trials()) / (a.trials() + b.trials());
  const int hits = a.hits + b.hits;
  return std::min(binomial_at_least(a.hits, hits, share), binomial_at_least(b.hits, hits, 1 - share)) <=
         attribution_risk;
}

}  // namespace crashbisect::search

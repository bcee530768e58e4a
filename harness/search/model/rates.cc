#include "search/model/rates.h"

#include <algorithm>
#include <cmath>

#include "base/binomial.h"

namespace crashbisect::search {

Interval rate_interval(int hits, int trials) {
  if (trials <= 0) return {};
  constexpr double risk = 0.025;  // at each end of a 95% interval
  return {binomial_lower_bound(hits, trials, risk), binomial_upper_bound(hits, trials, risk)};
}

double rate_excluded_by(int clean, double confidence) {
  return clean <= 0 ? 1 : -std::expm1(std::log1p(-confidence) / clean);
}

int trials_to_exclude(double rate, double confidence) {
  if (rate >= 1) return 1;
  constexpr double most = 1e9;
  if (rate <= 0) return static_cast<int>(most);
  // The slack keeps a rounding error from adding a trial where the quotient is whole.
  return static_cast<int>(
      std::clamp(std::ceil(std::log1p(-confidence) / std::log1p(-rate) - 1e-9), 1.0, most));
}

}  // namespace crashbisect::search

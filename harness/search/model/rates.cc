#include "search/model/rates.h"

#include <algorithm>
#include <cmath>

namespace crashbisect::search {
namespace {

// P(X <= hits) for a binomial X, at a rate no lower than hits / trials. There the terms shrink from `hits`
// downwards, so the sum ends after a few standard deviations.
double binomial_lower_tail(int hits, int trials, double rate) {
  double term =
      std::exp(std::lgamma(trials + 1.0) - std::lgamma(hits + 1.0) - std::lgamma(trials - hits + 1.0) +
               hits * std::log(rate) + (trials - hits) * std::log1p(-rate));
  double sum = 0;
  for (int k = hits; k >= 0 && term > sum * 1e-15; --k) {
    sum += term;
    term *= k * (1 - rate) / ((trials - k + 1) * rate);
  }
  return sum;
}

double highest_plausible_rate(int hits, int trials) {
  if (hits >= trials) return 1;
  double low = static_cast<double>(hits) / trials;
  double high = 1;
  for (int halving = 0; halving < 50; ++halving) {
    const double middle = (low + high) / 2;
    (binomial_lower_tail(hits, trials, middle) > 0.025 ? low : high) = middle;
  }
  return high;
}

}  // namespace

Interval rate_interval(int hits, int trials) {
  if (trials <= 0) return {};
  return {1 - highest_plausible_rate(trials - hits, trials), highest_plausible_rate(hits, trials)};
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

#include "base/binomial.h"

#include <boost/math/special_functions/beta.hpp>

namespace crashbisect::inline base {

// Boost computes in long double by default, which is too slow for simulations that call this millions of
// times.
using InDouble = boost::math::policies::policy<boost::math::policies::promote_double<false>>;

double binomial_at_least(int count, int trials, double rate) {
  if (count <= 0) return 1;
  if (count > trials || rate <= 0) return 0;
  return rate >= 1 ? 1 : boost::math::ibeta(count, trials - count + 1, rate, InDouble());
}

double binomial_lower_bound(int count, int trials, double risk) {
  return count <= 0 ? 0 : boost::math::ibeta_inv(count, trials - count + 1, risk, InDouble());
}

double binomial_upper_bound(int count, int trials, double risk) {
  return 1 - binomial_lower_bound(trials - count, trials, risk);
}

}  // namespace crashbisect::inline base

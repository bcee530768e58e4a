#include "base/binomial.h"

#include <gmock/gmock.h>

#include <cmath>

namespace crashbisect::inline base {
namespace {

TEST(Binomial, TailsMatchTheirClosedForms) {
  EXPECT_NEAR(binomial_at_least(2, 3, 0.5), 0.5, 1e-15);
  EXPECT_NEAR(binomial_at_least(1, 100, 0.01), 1 - std::pow(0.99, 100), 1e-14);
  EXPECT_NEAR(binomial_at_least(100, 100, 0.1) / 1e-100, 1, 1e-10);
  EXPECT_EQ(binomial_at_least(0, 0, 0), 1);
  EXPECT_EQ(binomial_at_least(4, 3, 0.9), 0);
  EXPECT_EQ(binomial_at_least(3, 3, 1), 1);
}

TEST(Binomial, EachBoundLeavesTheRiskInItsTail) {
  EXPECT_EQ(binomial_lower_bound(0, 10, 0.025), 0);
  EXPECT_EQ(binomial_upper_bound(10, 10, 0.025), 1);
  for (int trials = 1; trials < 10'000'000; trials += 1 + trials / 50) {
    for (int count = 1; count <= trials; count += 1 + count / 20) {
      ASSERT_NEAR(binomial_at_least(count, trials, binomial_lower_bound(count, trials, 0.025)), 0.025, 1e-7)
          << count << " of " << trials;
      ASSERT_NEAR(binomial_at_least(count, trials, binomial_upper_bound(count - 1, trials, 0.025)), 0.975,
                  1e-7)
          << count << " of " << trials;
    }
  }
}

}  // namespace
}  // namespace crashbisect::inline base

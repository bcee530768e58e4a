#include "search/answer/claims.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>

#include "search/model/constants.h"

namespace crashbisect::search {
namespace {

TEST(Claims, TheErrorsOfAllCandidatesAddUpToLessThanIsAllowed) {
  for (const int points : {1, 2}) {
    double error = 0;
    for (int steps_back = 0; steps_back < 40; ++steps_back)
      error += points * std::pow(1 - safe_rate, clean_trials_needed(safe_rate, 0.99, points, steps_back) -
                                                    trials_to_become_candidate);
    EXPECT_LE(error, 0.01);
  }
  EXPECT_EQ(clean_trials_needed(safe_rate, 0.99, 1, 0), 100);
}

TEST(Claims, TheTrialsThatAreNeededConfirmTheRateAndOneFewerDoNot) {
  const int needed = clean_trials_needed(0.05, 0.99, 2, 3);
  EXPECT_LE(rate_confirmed_by(needed, 0.99, 2, 3), 0.05);
  EXPECT_GT(rate_confirmed_by(needed - 1, 0.99, 2, 3), 0.05);
}

TEST(Claims, FishersTestCountsTheWaysToPlaceTheHits) {
  EXPECT_DOUBLE_EQ(chance_of_such_a_split({2, 1}, 2), 3.0 / 10);
  EXPECT_EQ(chance_of_such_a_split({0, 9}, 100), 1);
}

TEST(Claims, ASureCrashHasStoppedSoonerThanARareOne) {
  EXPECT_TRUE(stopped_hitting({6, 0}, 12, 0.01));
  EXPECT_FALSE(stopped_hitting({6, 0}, 3, 0.01));
  EXPECT_FALSE(stopped_hitting({6, 294}, 300, 0.01));
  EXPECT_TRUE(stopped_hitting({1, 0}, 459, 0.5));
  EXPECT_FALSE(stopped_hitting({0, 0}, 1000, 0.01));
}

TEST(Claims, RatesDifferOnlyBeyondChance) {
  EXPECT_TRUE(rates_differ({30, 70}, {2, 98}));
  EXPECT_FALSE(rates_differ({5, 95}, {2, 98}));
}

}  // namespace
}  // namespace crashbisect::search

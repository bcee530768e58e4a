#include "search/model/rates.h"

#include <gtest/gtest.h>

#include <cmath>

namespace crashbisect::search {

TEST(Rates, IntervalsMatchTheQuantilesOfTheBetaDistribution) {
  EXPECT_NEAR(rate_interval(9, 40).low, 0.10840, 1e-4);
  EXPECT_NEAR(rate_interval(9, 40).high, 0.38451, 1e-4);
  EXPECT_NEAR(rate_interval(15000, 30000).low, 0.49433, 1e-4);
}

TEST(Rates, IntervalsReachTheEndsOnlyWithoutHitsOrMisses) {
  EXPECT_EQ(rate_interval(0, 20).low, 0);
  EXPECT_NEAR(rate_interval(0, 20).high, 1 - std::pow(0.025, 1.0 / 20), 1e-9);
  EXPECT_NEAR(rate_interval(20, 20).low, std::pow(0.025, 1.0 / 20), 1e-9);
  EXPECT_EQ(rate_interval(20, 20).high, 1);
  EXPECT_EQ(rate_interval(0, 0).low, 0);
  EXPECT_EQ(rate_interval(0, 0).high, 1);
}

TEST(Rates, OneInTenTakesFortyFourCleanTrials) {
  EXPECT_EQ(trials_to_exclude(0.1, 0.99), 44);
  EXPECT_EQ(trials_to_exclude(1, 0.99), 1);
  EXPECT_EQ(rate_excluded_by(0, 0.99), 1);
}

TEST(Rates, TrialsAndExcludedRateAreInverses) {
  for (const int clean : {1, 2, 44, 459, 30000}) {
    EXPECT_EQ(trials_to_exclude(rate_excluded_by(clean, 0.99), 0.99), clean);
  }
}

}  // namespace crashbisect::search

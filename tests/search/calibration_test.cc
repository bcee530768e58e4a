// How often a stated confidence is wrong along one dimension, and what it costs.
#include <gtest/gtest.h>

#include "simulator.h"

namespace crashbisect::search {
namespace {

int edge_for(int seed, int size) { return 1 + seed * 37 % (size - 1); }

Batch step_searches(int searches, int size, double rate, const std::function<void(World&)>& adjust = {}) {
  return simulate_many(
      searches,
      [&](int seed) {
        World world = step_world(size, edge_for(seed, size), rate);
        if (adjust) adjust(world);
        return world;
      },
      [&](int seed, const Simulated& run) { return found_at(run.finding, edge_for(seed, size)); });
}

}  // namespace

TEST(Calibration, AStatedConfidenceHoldsAtEveryRate) {
  Batch all;
  for (const double rate : {1.0, 0.5, 0.1, 0.02}) {
    for (const int size : {16, 128}) {
      const Batch batch = step_searches(rate < 0.05 ? 250 : 500, size, rate);
      EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.02)) << size << " points at " << rate;
      all.searches += batch.searches;
      all.wrong += batch.wrong;
    }
  }
  EXPECT_LE(all.wrong, wrong_allowed(all, 0.01));
}

TEST(Calibration, ARaceThatLooksLikeASureCrashIsNoException) {
  for (const double rate : {0.9, 0.7}) {
    const Batch batch = step_searches(300, 16, rate);
    EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.02)) << rate;
  }
}

TEST(Calibration, ALowerConfidenceCostsLessAndStillHolds) {
  const Batch loose = step_searches(300, 16, 0.1, [](World& world) { world.question.confidence = 0.9; });
  EXPECT_LE(loose.wrong, wrong_allowed(loose, 0.1));
  EXPECT_LT(loose.mean_trials, step_searches(300, 16, 0.1).mean_trials);
}

TEST(Calibration, TheNumberOfTrialsStaysWithinItsBudget) {
  EXPECT_LE(step_searches(200, 16, 1).mean_trials, 13);
  EXPECT_LE(step_searches(200, 128, 1).mean_trials, 16);
  EXPECT_LE(step_searches(200, 16, 0.5).mean_trials, 40);
  EXPECT_LE(step_searches(1000, 16, 0.1).mean_trials, 240);
}

TEST(Calibration, BatchesAreAsRightAndWasteLittle) {
  const Batch alone = step_searches(200, 32, 0.1);
  const Batch wide = step_searches(200, 32, 0.1, [](World& world) { world.slots = 8; });
  EXPECT_LE(wide.wrong, wrong_allowed(wide, 0.01));
  EXPECT_LE(wide.mean_trials, 1.35 * alone.mean_trials);
}

TEST(Calibration, TrialsThatOverlapABuildDontMakeABadPointGood) {
  const Batch batch = step_searches(300, 16, 0.5, [](World& world) { world.crowding = 0.7; });
  EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.01));
}

TEST(Calibration, ADoublingIsARiseWithoutALastGood) {
  const Batch batch = simulate_many(
      1000,
      [](int seed) {
        return confirming(
            line_world(16, [=](int i) { return Behaviour{i >= edge_for(seed, 16) ? 0.5 : 0.25}; }));
      },
      [](int seed, const Simulated& run) {
        const Finding& finding = run.finding;
        return finding.status == Status::found && finding.first_bad == Position{edge_for(seed, 16)} &&
               !finding.last_good && finding.rises.size() == 1 && finding.safe.empty();
      });
  EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.02));
}

TEST(Calibration, OneRateEverywhereIsNoBoundary) {
  for (const double rate : {1.0, 0.3}) {
    const Batch batch = simulate_many(
        400, [=](int) { return confirming(step_world(16, 0, rate)); },
        [](int, const Simulated& run) { return run.finding.status == Status::no_boundary; });
    EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.02)) << rate;
  }
}

TEST(Calibration, ErrorsAtPointsThatHitMakeNoEdge) {
  // Without its errors, the upper part would seem to hit every time.
  const Batch batch = simulate_many(
      300,
      [](int) {
        return line_world(16, [](int i) { return Behaviour{i >= 5 ? 0.3 : 0, i >= 10 ? 1.0 : 0}; });
      },
      [](int, const Simulated& run) { return found_at(run.finding, 5) && run.finding.rises.empty(); });
  EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.02));
}

TEST(Calibration, FrequentErrorsEverywhereSetNothingAside) {
  const Batch batch = simulate_many(
      300, [](int) { return line_world(16, [](int i) {
                       return Behaviour{i >= 5 ? 0.3 : 0, 0.6};
                     }); },
      [](int, const Simulated& run) { return found_at(run.finding, 5); });
  EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.02));
}

}  // namespace crashbisect::search

// Worlds that fit no model. The simulator checks every promise that can hold there, and that the search ends.
#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>

#include "simulator.h"

namespace crashbisect::search {
namespace {

World lawless_world(int seed) {
  std::mt19937 random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  World world;
  world.question = {.confidence = below(2) == 0 ? 0.9 : 0.99, .min_rate = 0.1, .window = below(3) == 0};
  for (int d = below(5); d > 0; --d) {
    Dimension dimension{1 + below(7)};
    dimension.bad = dimension.size - 1 - below(2) * below(dimension.size);
    if (below(4) > 0) dimension.good = below(2) * below(dimension.bad + 1);
    world.question.dimensions.push_back(dimension);
  }
  world.slots = 1 + below(2) * below(6);
  world.build_seconds = below(2) * 20;
  world.crowding = below(2) * 0.2;
  world.at = [seed](const Position& position) {
    constexpr std::array<Behaviour, 9> kinds{{{}, {}, {}, {1}, {1}, {0.3}, {0.5, 1}, {0, 1}, {0, 0, true}}};
    std::uint64_t hash = seed;
    for (const int index : position) hash = (hash + index + 1) * 0x9e3779b97f4a7c15 >> 7;
    return kinds[hash % kinds.size()];
  };
  return world;
}

}  // namespace

TEST(Termination, EverySearchEndsInALawlessWorld) {
  std::set<Status> seen;
  simulate_many(1500, lawless_world,
                [&](int, const Simulated& run) { return seen.insert(run.finding.status).second; });
  EXPECT_EQ(seen.size(), 5);
}

TEST(Termination, ARateThatCreepsUpIsNeverCalledLevelOrGood) {
  const Batch batch = simulate_many(
      10, [](int) { return line_world(16, [](int i) { return Behaviour{0.2 + 0.03 * i}; }); },
      [](int, const Simulated& run) {
        return run.finding.status != Status::no_boundary && !run.finding.last_good;
      });
  EXPECT_EQ(batch.wrong, 0);
}

TEST(Termination, TrialsThatAreAllCrowdedEndAsInconclusive) {
  World world = step_world(4, 2, 1);
  world.crowding = 1;
  EXPECT_EQ(simulate(world, 1).finding.status, Status::inconclusive);
}

TEST(Termination, TenThousandPointsLeaveFewTallies) {
  const Simulated run = simulate(step_world(10000, 6180, 0.2), 1);
  EXPECT_TRUE(found_at(run.finding, 6180));
  EXPECT_LT(run.tallies.size(), 60);
}

}  // namespace crashbisect::search

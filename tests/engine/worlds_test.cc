#include "worlds.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace crashbisect::engine {
namespace {

class EveryWorld : public testing::TestWithParam<size_t> {};

// Too few to show a rate of 1%, which is the benchmark's job, but enough to catch a world that has gone
// wrong.
TEST_P(EveryWorld, IsAnsweredRightly) {
  const World& world = worlds().at(GetParam());
  const WorldScore score = score_world(world, 20);
  EXPECT_LE(score.wrong, 1) << world.name << ", " << score.first_miss;
  EXPECT_GE(score.right, 18) << world.name << ", " << score.first_miss;
}

INSTANTIATE_TEST_SUITE_P(Bisect, EveryWorld, testing::Range(size_t{0}, worlds().size()));

}  // namespace
}  // namespace crashbisect::engine

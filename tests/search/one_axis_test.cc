// The statuses, broken points, strides and windows along one dimension.
#include <gmock/gmock.h>

#include <algorithm>

#include "search/model/rates.h"
#include "simulator.h"

namespace crashbisect::search {

enum class Breakage { unbuildable, silent };

class BrokenPoints : public testing::TestWithParam<Breakage> {};

namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Bad from `edge` on, and broken from `from` to `to`.
World broken_world(int size, int edge, int from, int to, Breakage breakage) {
  return line_world(size, [=](int i) {
    if (i >= from && i <= to) return Behaviour{0, 1, breakage == Breakage::unbuildable};
    return Behaviour{i >= edge ? 1.0 : 0};
  });
}

// Of 30 points, those from 5 to `last` are bad.
World window_world(int bad_end, int last, double rate) {
  World world = line_world(30, [=](int i) { return Behaviour{i >= 5 && i <= last ? rate : 0}; });
  world.question.window = true;
  world.question.dimensions[0].bad = bad_end;
  return world;
}

World with_untestable(World world, int from, int to) {
  world.at = [=, at = world.at](const Position& position) {
    return position[0] >= from && position[0] <= to ? Behaviour{.untestable = true} : at(position);
  };
  return world;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Search, BrokenPoints, testing::Values(Breakage::unbuildable, Breakage::silent));

TEST_P(BrokenPoints, AreSearchedAround) {
  EXPECT_TRUE(found_at(simulate(broken_world(16, 12, 4, 10, GetParam()), 1).finding, 12));
  EXPECT_TRUE(found_at(simulate(broken_world(16, 3, 4, 10, GetParam()), 1).finding, 3));
}

TEST_P(BrokenPoints, ThatHideTheEdgeGiveARange) {
  const Finding finding = simulate(broken_world(16, 7, 6, 7, GetParam()), 1).finding;
  EXPECT_EQ(finding.status, Status::range);
  EXPECT_THAT(finding.candidates, ElementsAre(Position{6}, Position{7}, Position{8}));
  EXPECT_EQ(finding.last_good, Position{5});
  EXPECT_EQ(finding.first_bad, Position{8});
}

TEST_P(BrokenPoints, InALongRowAreNotAllTried) {
  const Simulated run = simulate(broken_world(10000, 5000, 3000, 5999, GetParam()), 1);
  EXPECT_EQ(run.finding.status, Status::range);
  EXPECT_EQ(run.finding.candidates.size(), 3001);
  EXPECT_LT(run.tallies.size(), 80);
}

TEST_P(BrokenPoints, AtTheGoodEndMatterOnlyIfNothingElseIsClean) {
  EXPECT_TRUE(found_at(simulate(broken_world(16, 4, 0, 2, GetParam()), 1).finding, 4));
  const Finding finding = simulate(broken_world(16, 2, 0, 1, GetParam()), 1).finding;
  EXPECT_EQ(finding.status, Status::range);
  EXPECT_FALSE(finding.last_good);
  EXPECT_THAT(finding.safe, IsEmpty());
  EXPECT_THAT(finding.candidates, ElementsAre(Position{0}, Position{1}, Position{2}));
}

TEST_P(BrokenPoints, AtTheBadEndMatterOnlyIfNothingElseHits) {
  EXPECT_TRUE(found_at(simulate(broken_world(16, 4, 14, 15, GetParam()), 1).finding, 4));
  const Finding finding = simulate(broken_world(16, 15, 14, 15, GetParam()), 1).finding;
  EXPECT_EQ(finding.status, Status::inconclusive);
  EXPECT_THAT(finding.candidates, ElementsAre(Position{14}, Position{15}));
}

TEST_P(BrokenPoints, EverywhereAreInconclusive) {
  for (const int size : {1, 2, 16, 10000}) {
    const Simulated run = simulate(broken_world(size, 1, 0, size, GetParam()), 1);
    EXPECT_EQ(run.finding.status, Status::inconclusive);
    EXPECT_FALSE(run.finding.excluded_rate);
    EXPECT_LT(run.tallies.size(), 50);
  }
}

TEST(OneAxis, NoHitIsNotReproducedWithTheRateExcluded) {
  const Simulated run = simulate(step_world(16, 16, 1), 1);
  EXPECT_EQ(run.finding.status, Status::not_reproduced);
  EXPECT_EQ(run.trials, trials_to_exclude(0.01, 0.99));
  EXPECT_NEAR(run.finding.excluded_rate.value_or(1), 0.01, 1e-4);
}

TEST(OneAxis, ASinglePointHasNoBoundary) {
  EXPECT_EQ(simulate(step_world(1, 0, 0.5), 1).finding.status, Status::no_boundary);
  EXPECT_EQ(simulate(step_world(1, 1, 0.5), 1).finding.status, Status::not_reproduced);
  World world = step_world(9, 2, 1);
  world.question.dimensions[0] = {9, 4, 4};
  EXPECT_EQ(simulate(world, 1).finding.status, Status::no_boundary);
}

TEST(OneAxis, TwoPointsAreBothTried) { EXPECT_TRUE(found_at(simulate(step_world(2, 1, 1), 1).finding, 1)); }

TEST(OneAxis, AnEarlierBadStretchThatWasSeenToEndIsLeftOut) {
  const World world = line_world(16, [](int i) { return Behaviour{(i >= 3 && i < 6) || i >= 11 ? 1.0 : 0}; });
  Tallies tallies{{{4}, {.hits = 1}}, {{8}, {.clean = 1}}, {{15}, {.hits = 1}}};
  Assessment assessment = assess(world.question, tallies, {}, 1);
  for (int trial = 0; trial < 1000 && !assessment.settled; ++trial) {
    const Position position = assessment.next.at(0);
    ++(world.at(position).rate > 0 ? tallies[position].hits : tallies[position].clean);
    assessment = assess(world.question, tallies, {}, 1);
  }
  EXPECT_TRUE(found_at(assessment.finding, 11));
}

TEST(OneAxis, CostlyBuildsMakeForFewerPoints) {
  const auto points_tried = [](double build_seconds) {
    std::size_t points = 0;
    for (int seed = 0; seed < 10; ++seed) {
      World world = step_world(64, 5 + 6 * seed, 0.1);
      world.build_seconds = build_seconds;
      points += simulate(world, seed).tallies.size();
    }
    return static_cast<double>(points);
  };
  EXPECT_LT(points_tried(30), 0.8 * points_tried(0));
}

TEST(Strides, FindAGoodEndWithoutGoingFarBack) {
  for (const double rate : {1.0, 0.2}) {
    const Batch batch = simulate_many(
        200,
        [=](int seed) {
          World world = with_untestable(step_world(300, 250 + seed % 50, rate), 0, 240);
          world.question.dimensions[0].good.reset();
          return world;
        },
        [](int seed, const Simulated& run) {
          return found_at(run.finding, 250 + seed % 50) && run.tallies.begin()->first[0] > 150;
        });
    EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.01)) << rate;
  }
}

TEST(Strides, EndHonestlyIfThereIsNoGoodEnd) {
  World world = step_world(40, 0, 1);
  world.question.dimensions[0].good.reset();
  EXPECT_EQ(simulate(world, 1).finding.status, Status::no_boundary);
  const Finding finding = simulate(with_untestable(world, 0, 29), 1).finding;
  EXPECT_EQ(finding.status, Status::range);
  EXPECT_EQ(finding.first_bad, Position{30});
  EXPECT_FALSE(finding.last_good);
}

TEST(Window, BothEdgesHoldTheConfidenceWhetherOrNotAnEndHits) {
  for (const double rate : {1.0, 0.5, 0.1}) {
    const Batch batch = simulate_many(
        200, [=](int seed) { return window_world(seed % 2 == 0 ? 8 : 20, 11, rate); },
        [](int, const Simulated& run) {
          const Finding& finding = run.finding;
          return found_at(finding, 5) && finding.last_bad == Position{11} &&
                 finding.first_fixed == Position{12} && !finding.crashing_newest.has_value() &&
                 finding.safe == std::vector<Position>{{4}, {12}};
        });
    EXPECT_LE(batch.wrong, wrong_allowed(batch, 0.01)) << rate;
  }
}

TEST(Window, MayStillBeOpenInTheLatest) {
  for (const int bad_end : {8, 29}) {
    const Simulated run = simulate(window_world(bad_end, 29, 1), 1);
    EXPECT_TRUE(found_at(run.finding, 5));
    EXPECT_TRUE(run.finding.crashing_newest.has_value());
    EXPECT_FALSE(run.finding.first_fixed);
    EXPECT_GT(run.tallies.at({29}).hits, 0);
  }
}

TEST(Window, AFixThatCameSoonIsFoundWithoutBuildingFarReleases) {
  for (const int last_bad : {8, 9}) {
    const Simulated run = simulate(window_world(8, last_bad, 1), 1);
    EXPECT_EQ(run.finding.first_fixed, Position{last_bad + 1});
    for (int index = 14; index < 29; ++index) EXPECT_FALSE(run.tallies.contains({index})) << index;
  }
}

TEST(Window, SaysNothingOfALatestThatCantBeTested) {
  const Finding finding = simulate(with_untestable(window_world(8, 29, 1), 28, 29), 1).finding;
  // The start is known, and no broken release is a candidate for the fix.
  EXPECT_EQ(finding.status, Status::found);
  EXPECT_TRUE(finding.candidates.empty());
  EXPECT_FALSE(finding.crashing_newest.has_value());
  EXPECT_EQ(finding.last_bad, Position{27});
}

TEST(Window, WithAHiddenFixListsWhereItMayBe) {
  const Finding finding = simulate(with_untestable(window_world(8, 11, 1), 12, 12), 1).finding;
  EXPECT_EQ(finding.status, Status::range);
  EXPECT_THAT(finding.candidates, ElementsAre(Position{12}, Position{13}));
}

TEST(Window, IsNotReproducedOnlyAfterALookBetweenTheEnds) {
  const Simulated run = simulate(window_world(20, 11, 0), 1);
  EXPECT_EQ(run.finding.status, Status::not_reproduced);
  for (int index = 0; index <= 20; ++index) EXPECT_GE(run.tallies.at({index}).clean, 21) << index;
}

TEST(OneAxis, AGoodGuessSavesPointsAndABadOneCostsNoRightness) {
  const auto search = [](int guessed) {
    World world = step_world(1000, 377, 1);
    std::vector<double>& guess = world.question.dimensions[0].guess = std::vector(1000, 0.0005);
    guess[guessed] = 0.5;
    return simulate(world, 1);
  };
  EXPECT_TRUE(found_at(search(377).finding, 377));
  EXPECT_LE(search(377).tallies.size(), 6U);
  EXPECT_TRUE(found_at(search(800).finding, 377));
}

}  // namespace crashbisect::search

#include "search/policy/amplifier_selection.h"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace crashbisect::search {
namespace {

struct Setting {
  double rate = 0;
  double seconds = 1;
};

struct Races {
  std::vector<int> wins{};
  double mean_trials = 0;
};

constexpr int race_count = 400;

Races run_races(const std::vector<Setting>& settings, int slots) {
  Races races{std::vector<int>(settings.size())};
  for (int seed = 0; seed < race_count; ++seed) {
    std::mt19937 random(seed);
    std::vector<AmplifierTrials> entrants(settings.size());
    std::deque<int> running;
    for (;;) {
      const AmplifierSelection state =
          select_amplifier(entrants, 0.01, slots - static_cast<int>(running.size()));
      if (state.settled) {
        ++races.wins.at(state.winner);
        break;
      }
      for (const int entrant : state.next) {
        ++entrants.at(entrant).running;
        running.push_back(entrant);
      }
      const int ended = running.at(0);
      running.pop_front();
      --entrants[ended].running;
      entrants[ended].trials.emplace_back(static_cast<double>(random()) * 0x1p-32 < settings[ended].rate,
                                          settings[ended].seconds);
      races.mean_trials += 1.0 / race_count;
    }
  }
  return races;
}

}  // namespace

TEST(Race, AMuchBetterEntrantWinsWithinAFewDozenTrials) {
  for (const int slots : {1, 2}) {
    const Races clear = run_races({{0.04}, {0.04}, {0}, {0.9}, {0.04}}, slots);
    EXPECT_GE(clear.wins[3], 0.97 * race_count);
    EXPECT_LE(clear.mean_trials, 30);
    const Races modest = run_races({{0.04}, {0.04}, {0}, {0.3}, {0.04}}, slots);
    EXPECT_GE(modest.wins[3], 0.9 * race_count);
    EXPECT_LE(modest.mean_trials, 90);
  }
}

TEST(Race, TheLuckiestOfEqualsSeldomWins) {
  const Races races = run_races(std::vector<Setting>(7, {0.04}), 2);
  EXPECT_GE(races.wins[0], 0.95 * race_count);
}

TEST(Race, HitsCountPerSecond) {
  EXPECT_GE(run_races({{0.1, 1}, {0.9, 20}, {0.1, 0.1}}, 1).wins[2], 0.8 * race_count);
  EXPECT_GE(run_races({{0.1, 1}, {0.9, 20}}, 1).wins[0], 0.95 * race_count);
}

TEST(Race, WithoutHitsTheOriginalStays) {
  const Races races = run_races({{0}, {0}, {0}}, 2);
  EXPECT_EQ(races.wins[0], race_count);
  EXPECT_LE(races.mean_trials, 60);
  EXPECT_EQ(run_races({{0}, {0}}, 2).wins[0], race_count);
}

TEST(Race, TheTrialsThatChoseAFinalistDontConfirmIt) {
  std::vector<AmplifierTrials> entrants(3);
  entrants[0].trials.assign(50, {false, 1});
  entrants[1].trials.assign(2, {false, 1});
  entrants[2].trials.assign(6, {true, 1});
  EXPECT_FALSE(select_amplifier(entrants, 0.01, 1).settled);
  entrants[2].trials.assign(9, {true, 1});
  EXPECT_EQ(select_amplifier(entrants, 0.01, 1).winner, 2);
}

TEST(Race, UntestableEntrantsAreLeftOut) {
  std::vector<AmplifierTrials> entrants(2);
  entrants[1].untestable = true;
  const AmplifierSelection state = select_amplifier(entrants, 0.01, 4);
  EXPECT_TRUE(state.settled);
  EXPECT_EQ(state.winner, 0);
}

}  // namespace crashbisect::search

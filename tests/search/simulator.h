// Drives the search as the engine does, against a made-up world with known rates.
#pragma once

#include <cstdint>
#include <functional>

#include "search/search.h"

namespace crashbisect::search {

// How trials at one position end.
struct Behaviour {
  double rate = 0;
  double errors = 0;  // the share of the other trials that say nothing
  bool untestable = false;
};

struct World {
  Question question{};
  std::function<Behaviour(const Position&)> at{};
  int slots = 1;
  double build_seconds = 0;  // a trial takes one
  bool confirms = false;     // the safe side then gets its count of clean trials, as it does without --quick
  double crowding = 0;       // the share of trials that overlap a build, and then never hit
};

struct Simulated {
  Finding finding{};
  Tallies tallies{};
  int trials = 0;
  int rounds = 0;    // the time taken, in trials one after another
  int refusals = 0;  // positions that turned out untestable
};

// Throws std::logic_error if the search breaks a promise of search.h, or doesn't end.
Simulated simulate(const World& world, std::uint64_t seed);

// One dimension with both ends given, and one rate from `edge` on.
World step_world(int size, int edge, double rate);

// One dimension with both ends given.
World line_world(int size, std::function<Behaviour(int)> at);
// Several dimensions of one size, each from its first index to its last.
World box_world(int dimensions, int size, std::function<Behaviour(const Position&)> at);

World confirming(World world);

struct Batch {
  int searches = 0;
  int wrong = 0;
  double mean_trials = 0;
  int most_trials = 0;
};

// One search for each of the seeds 0 to `searches` - 1; for a tenth of them under a sanitizer.
Batch simulate_many(int searches, const std::function<World(int)>& world,
                    const std::function<bool(int, const Simulated&)>& is_right);

// The most wrong answers that pass for this share. A batch that was cut short has room for its larger
// scatter.
int wrong_allowed(const Batch& batch, double share);

bool found_at(const Finding& finding, int edge);

}  // namespace crashbisect::search

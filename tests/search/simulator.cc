#include "simulator.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>

#include "search/answer/claims.h"
#include "search/model/constants.h"

namespace crashbisect::search {
namespace {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr int thinning = 10;
#elif defined(__has_feature)
constexpr int thinning = __has_feature(address_sanitizer) ? 10 : 1;
#else
constexpr int thinning = 1;
#endif

void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

void check_answer(const Question& question, const Finding& finding, Tallies tallies) {
  for (const auto& bad : {finding.first_bad, finding.last_bad}) {
    require(!bad || tallies[*bad].hits > 0, "a point that is called bad has hit");
  }
  std::vector<Position> good = finding.safe;
  for (const auto& point : {finding.last_good, finding.first_fixed}) {
    if (point) good.push_back(*point);
  }
  for (const Position& position : good) {
    const Tally& tally = tallies[position];
    require(tally.hits == 0 && tally.clean > tally.overlapped_a_build,
            "a point that is called good was tried and is clean");
    require(finding.excluded_rate.has_value(), "the excluded rate is stated");
  }
  if (finding.status == Status::found) {
    const bool has_start = finding.first_bad && (finding.last_good || !finding.rises.empty());
    require(has_start || (finding.last_bad && finding.first_fixed), "a found edge has two sides");
  }
  if (finding.status != Status::inconclusive) {
    require(finding.confidence >= question.confidence - 1e-9 && finding.confidence <= 1 + 1e-9,
            "an answer has the confidence that was asked for");
  }
}

void check_request(const Question& question, const Position& position, const Tally& tally) {
  require(!tally.untestable, "an untestable position is not asked for again");
  for (std::size_t d = 0; d < position.size(); ++d) {
    const Dimension& dimension = question.dimensions[d];
    require(position[d] >= dimension.good.value_or(0) &&
                position[d] <= (question.window ? dimension.size - 1 : dimension.bad),
            "a trial lies between the ends");
  }
}

void ask_for_confirmation(const Question& question, Tallies& tallies, Assessment& assessment) {
  const int needed = clean_trials_needed(safe_rate, question.confidence, 1, 0);
  std::vector<Position> sides = assessment.finding.safe;
  if (assessment.finding.last_good) sides.push_back(*assessment.finding.last_good);
  for (const Position& position : sides) {
    if (tallies[position].clean >= needed) continue;
    assessment.settled = false;
    assessment.next = {position};
  }
}

}  // namespace

Simulated simulate(const World& world, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const auto happens = [&](double chance) { return static_cast<double>(random() >> 11) * 0x1p-53 < chance; };
  Simulated run;
  const Costs costs = [&](const Position&) { return Cost{1, world.build_seconds}; };
  std::deque<std::pair<Position, int>> running;
  for (int calls = 0; calls < 100000; ++calls) {
    const int free = world.slots - static_cast<int>(running.size());
    Assessment assessment = assess(world.question, run.tallies, costs, free);
    if (assessment.settled && world.confirms) ask_for_confirmation(world.question, run.tallies, assessment);
    if (assessment.settled) {
      run.finding = assessment.finding;
      check_answer(world.question, run.finding, run.tallies);
      return run;
    }
    require(static_cast<int>(assessment.next.size()) <= free, "a batch fits the free slots");
    for (const Position& position : assessment.next) {
      check_request(world.question, position, run.tallies[position]);
      ++run.tallies[position].running;
      running.emplace_back(position, run.rounds + 1);
    }
    require(!running.empty(), "a search that isn't settled has something to wait for");

    Tally& tally = run.tallies[running.front().first];
    const Behaviour behaviour = world.at(running.front().first);
    run.rounds = running.front().second;
    running.pop_front();
    --tally.running;
    if (behaviour.untestable) {
      run.refusals += static_cast<int>(!tally.untestable);
      tally.untestable = true;
      continue;
    }
    ++run.trials;
    if (happens(world.crowding)) {
      ++tally.clean;
      ++tally.overlapped_a_build;
    } else if (happens(behaviour.rate)) {
      ++tally.hits;
    } else {
      ++(happens(behaviour.errors) ? tally.silent : tally.clean);
    }
  }
  throw std::logic_error("the search ends");
}

World step_world(int size, int edge, double rate) {
  return line_world(size, [=](int index) { return Behaviour{index >= edge ? rate : 0}; });
}

World line_world(int size, std::function<Behaviour(int)> at) {
  return box_world(1, size, [at = std::move(at)](const Position& position) { return at(position[0]); });
}

World box_world(int dimensions, int size, std::function<Behaviour(const Position&)> at) {
  return {{std::vector<Dimension>(dimensions, {size, 0, size - 1})}, std::move(at)};
}

World confirming(World world) {
  world.confirms = true;
  return world;
}

Batch simulate_many(int searches, const std::function<World(int)>& world,
                    const std::function<bool(int, const Simulated&)>& is_right) {
  Batch batch{std::max(1, searches / thinning)};
  for (int seed = 0; seed < batch.searches; ++seed) {
    try {
      const Simulated run = simulate(world(seed), seed);
      batch.wrong += static_cast<int>(!is_right(seed, run));
      batch.mean_trials += static_cast<double>(run.trials) / batch.searches;
      batch.most_trials = std::max(batch.most_trials, run.trials);
    } catch (const std::logic_error& broken) {
      throw std::logic_error("with seed " + std::to_string(seed) + " it doesn't hold that " + broken.what());
    }
  }
  return batch;
}

int wrong_allowed(const Batch& batch, double share) {
  const double expected = share * batch.searches;
  return static_cast<int>(thinning == 1 ? expected : expected + 1 + 2 * std::sqrt(expected));
}

bool found_at(const Finding& finding, int edge) {
  return finding.status == Status::found && finding.first_bad == Position{edge} &&
         finding.last_good == Position{edge - 1};
}

}  // namespace crashbisect::search

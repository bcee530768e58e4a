// Made-up packages with known bugs, for counting how often the whole engine is right. Each has the releases
// 1.0 to 1.16. `scripts/bench mixed` runs many searches in each, and worlds_test.cc a few.
#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scripted.h"

namespace crashbisect::engine {

struct World {
  const char* name;
  std::function<Observation(Bench&, int minor, const Launch&)> trial;
  // The right answer. A world with neither edge has none.
  std::optional<int> first_bad{};
  std::optional<int> first_fixed{};
  std::vector<std::string> pins{};
  std::function<void(Bench&)> set_up{};
  std::optional<int> form_change{};
  bool good_side_crashes = false;  // in another way, so a pin is rightly withheld once that has been seen
};

enum class Grade { right, open, wrong };

// `open` says nothing untrue, but falls short of the right answer.
inline Grade grade(const World& world, const Answer& answer) {
  const auto is = [](const std::optional<Point>& point, std::optional<int> minor) {
    return minor ? point && point->at("lib") == lib_at(*minor).at("lib") : !point;
  };
  if (!std::ranges::all_of(answer.pins,
                           [&](const std::string& pin) { return std::ranges::count(world.pins, pin) > 0; }))
    return Grade::wrong;
  if (!world.first_bad && !world.first_fixed)
    return answer.status == Status::inconclusive ? Grade::right : Grade::wrong;
  if (answer.status == Status::inconclusive) return Grade::open;
  if (answer.status == Status::range) {
    const auto holds_it = [&](const Point& point) {
      return is(point, world.first_bad ? world.first_bad : world.first_fixed);
    };
    return std::ranges::any_of(answer.candidates, holds_it) ? Grade::open : Grade::wrong;
  }
  if (answer.status != Status::found || !is(answer.first_bad, world.first_bad)) return Grade::wrong;
  if (!is(answer.first_fixed, world.first_fixed)) return answer.first_fixed ? Grade::wrong : Grade::open;
  const bool form_said = !world.form_change ||
                         (answer.form_changes.size() == 1 && is(answer.form_changes[0], world.form_change));
  return (answer.pins == world.pins || world.good_side_crashes) && form_said ? Grade::right : Grade::open;
}

struct WorldScore {
  int right = 0;
  int open = 0;
  int wrong = 0;
  double trials = 0;
  std::string first_miss{};
};

inline WorldScore score_world(const World& world, unsigned searches) {
  WorldScore score;
  for (unsigned seed = 0; seed < searches; ++seed) {
    Bench bench;
    bench.installer.listed.push_back({"1.16"});
    bench.plan.recipe.bad = lib_at(16);
    bench.plan.settings.auto_amplify = true;
    if (world.set_up) world.set_up(bench);
    std::array<unsigned, 17> trials{};
    const Summary summary = bench.run([&](int minor, const Launch& launch) {
      // Each release has a fixed run of outcomes, whatever order the threads that build put the trials in.
      bench.random.seed(((seed * 17 + minor) << 16) + trials.at(minor)++);
      return world.trial(bench, minor, launch);
    });
    const Answer& answer = *summary.answer;
    const Grade result = grade(world, answer);
    ++(result == Grade::right ? score.right : result == Grade::open ? score.open : score.wrong);
    score.trials += 1.0 * summary.trials / searches;
    if (result == Grade::right || !score.first_miss.empty()) continue;
    score.first_miss = fmt::format("seed {}: {} {} [{}]", seed, status_name(answer.status),
                                   describe(answer.first_bad.value_or(Point{})), join(answer.pins, "; "));
    for (const Cell& cell : summary.cells)
      score.first_miss += fmt::format(" {}:{}/{}", cell.point.at("lib"), cell.hits, cell.trials);
    for (const Note& note : summary.notes)
      score.first_miss += " " + name_of_value(note.kind) + "(" + join(note.values, ", ") + ")";
  }
  return score;
}

inline Observation bug_at(Bench& bench, double rate) {
  return bench.chance(rate) ? segfault_in("bug") : passing();
}
// A corrupted heap ends in many ways, the commonest in 3 hits of 10.
inline Observation race_at(Bench& bench, double rate) {
  if (!bench.chance(rate)) return passing();
  Observation seen = segfault_in("f" + std::to_string(std::geometric_distribution(0.3)(bench.random)));
  seen.threads.resize(2);
  return seen;
}
inline double from(int start, int minor, double rate) { return minor >= start ? rate : 0; }
inline double rising(int minor, int start, double first, int later, double then) {
  return minor >= later ? then : from(start, minor, first);
}

inline Observation probe_of_the_cpu() {
  return {.seconds = 1, .fault = Fault{.signal = SIGILL, .process = "probe", .in_child = true}};
}

inline void window_from_five(Bench& bench, const Point& good) {
  bench.plan.settings.window = true;
  bench.plan.recipe.bad = lib_at(5);
  bench.plan.recipe.good = good;
}

using B = Bench&;
using L = const Launch&;
inline const std::vector<std::string> below_five{"lib<1.5"};
inline const std::vector<std::string> below_nine{"lib<1.9"};

// The edge is not where the first trials suggest.
inline std::vector<World> misleading_worlds() {
  return {
      {"0.15 from 1.5, sure from 1.11",
       [](B b, int m, L) { return bug_at(b, rising(m, 5, 0.15, 11, 1)); },
       5,
       {},
       below_five},
      {"0.08 from 1.5, but amplified 0.9 from 1.10",
       [](B b, int m, L launch) {
         return bug_at(b, launch.variables.at("LOAD") == "high" ? from(10, m, 0.9) : from(5, m, 0.08));
       },
       5,
       {},
       below_five,
       [](B b) {
         b.plan.settings.amplify = true;
         b.plan.recipe.matrix = {{.id = "env.LOAD", .values = {"low", "high"}}};
       }},
      {"every release crashes until a cache is warm",
       [](B, int, L launch) { return launch.id <= 6 ? segfault_in("bug") : passing(); },
       {},
       {},
       {},
       [](B b) {
         b.plan.settings.jobs = 8;
         b.plan.recipe.bad = lib_at(4);
       }},
      {"bad in 1.4 to 1.7 and again in 1.16",
       [](B b, int m, L) { return bug_at(b, (m >= 4 && m <= 7) || m == 16); },
       4,
       8,
       {"lib<1.4", "lib>=1.8,<1.16"},
       [](B b) { window_from_five(b, lib_at(10)); }},
      {"a heap abort changes its message at 1.6, fixed in 1.12",
       [](B, int m, L) {
         return m >= 12 ? passing()
                        : heap_abort(m < 6 ? "free(): invalid pointer" : "double free or corruption (out)");
       },
       {},
       12,
       {"lib>=1.12"},
       [](B b) { std::swap(b.plan.recipe.good, b.plan.recipe.bad); },
       6},
      {"a harmless SIGILL in a child, a segfault from 1.6",
       [](B b, int m, L) { return b.chance(from(6, m, 0.3)) ? segfault_in("bug") : probe_of_the_cpu(); },
       6,
       {},
       {"lib<1.6"}},
      {"bad since the oldest release, fixed in 1.9",
       [](B b, int m, L) { return bug_at(b, m < 9 ? 0.5 : 0); },
       {},
       9,
       {"lib>=1.9"},
       [](B b) { window_from_five(b, {}); }},
  };
}

// The rate changes, or another failure lies beside the bug.
inline std::vector<World> mixed_worlds() {
  return {
      {"0, then 0.05, then 0.5",
       [](B b, int m, L) { return bug_at(b, rising(m, 5, 0.05, 11, 0.5)); },
       5,
       {},
       below_five},
      {"0.3, later sure",
       [](B b, int m, L) { return bug_at(b, rising(m, 9, 0.3, 12, 1)); },
       9,
       {},
       below_nine},
      {"a race at 0.1", [](B b, int m, L) { return race_at(b, from(9, m, 0.1)); }, 9, {}, below_nine},
      {"a race at 0.05, later 0.5",
       [](B b, int m, L) { return race_at(b, rising(m, 9, 0.05, 12, 0.5)); },
       9,
       {},
       below_nine},
      {"a race at 0.4, another sure SIGSEGV in 1.4 to 1.7",
       [](B b, int m, L) { return m >= 4 && m <= 7 ? segfault_in("stray") : race_at(b, from(9, m, 0.4)); },
       9,
       {},
       below_nine},
      {"0.1, with errors in 3 trials of 10",
       [](B b, int m, L) {
         return b.chance(0.3) ? Observation{.exit_code = 1, .seconds = 1} : bug_at(b, from(9, m, 0.1));
       },
       9,
       {},
       below_nine},
      {"0.1, another SIGSEGV at 0.02 everywhere",
       [](B b, int m, L) { return b.chance(0.02) ? segfault_in("background") : bug_at(b, from(9, m, 0.1)); },
       9,
       {},
       below_nine,
       {},
       {},
       true},
      {"0.4, an older failed check at 0.1 goes on",
       [](B b, int m, L) {
         return b.chance(from(5, m, 0.1)) ? heap_abort("F0101 00:00:00.000000 1 x.cc:1] Check failed: n > 0")
                                          : bug_at(b, from(9, m, 0.4));
       },
       9,
       {},
       {},
       {},
       {},
       true},
  };
}

inline std::vector<World> hostile_worlds() {
  return {
      {"0.05 in thirteen releases, sure in the last",
       [](B b, int m, L) { return bug_at(b, rising(m, 3, 0.05, 16, 1)); },
       3,
       {},
       {"lib<1.3"}},
      {"0.5 from 1.9, until the machine goes quiet",
       [](B b, int m, L launch) { return bug_at(b, launch.id <= 30 ? from(9, m, 0.5) : 0); }},
      {"0.3, renamed twice, fixed in a yanked release",
       [](B b, int m, L) {
         return b.chance(m >= 2 && m < 12 ? 0.3 : 0) ? segfault_in(m < 4   ? "old"
                                                                   : m < 9 ? "bug"
                                                                           : "new")
                                                     : passing();
       },
       2,
       12,
       {"lib<1.2", "lib>=1.13"},
       [](B b) {
         window_from_five(b, {});
         b.installer.listed[12].yanked = true;
       }},
      {"0.0125, and 0.7 with one mode of delay",
       [](B b, int m, L launch) { return race_at(b, from(9, m, launch.delays == "malloc" ? 0.7 : 0.0125)); },
       9,
       {},
       below_nine},
      {"0.02 from 1.5, 0.15 from 1.10, and 0.7 from 1.5 with one mode of delay",
       [](B b, int m, L launch) {
         return race_at(b, launch.delays == "free" ? from(5, m, 0.7) : rising(m, 5, 0.02, 10, 0.15));
       },
       5,
       {},
       below_five},
  };
}

inline const std::vector<World>& worlds() {
  static const std::vector<World> all = [] {
    std::vector<World> joined = misleading_worlds();
    for (const auto& more : {mixed_worlds(), hostile_worlds()})
      joined.insert(joined.end(), more.begin(), more.end());
    return joined;
  }();
  return all;
}

}  // namespace crashbisect::engine

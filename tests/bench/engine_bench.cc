// How often the whole engine is right where bugs have many endings, or share a range. Trials are scripted.
#include <benchmark/benchmark.h>

#include "../engine/scripted.h"

namespace crashbisect::engine {
namespace {

constexpr unsigned searches = 200;

// In every world the bug starts at release 1.9 of 1.0 to 1.15.
using World = Observation (*)(Bench&, int minor);

Observation one_of_many(Bench& bench) {
  return segfault_in("f" + std::to_string(std::geometric_distribution(0.3)(bench.random)));
}

Observation bug_at(Bench& bench, double rate) { return bench.chance(rate) ? segfault_in("bug") : passing(); }
Observation race_at(Bench& bench, double rate) { return bench.chance(rate) ? one_of_many(bench) : passing(); }
double from_nine(int minor, double rate) { return minor >= 9 ? rate : 0; }
double rising(int minor, double first, double then) { return minor >= 12 ? then : from_nine(minor, first); }

void answers(benchmark::State& state, World world) {
  const Point start{{"lib", "1.9"}};
  for ([[maybe_unused]] auto once : state) {
    for (unsigned seed = 0; seed < searches; ++seed) {
      Bench bench;
      bench.random.seed(seed);
      const Summary summary = bench.run([&](int minor, const Launch&) { return world(bench, minor); });
      const Answer& answer = *summary.answer;
      const bool right = answer.status == Status::found && answer.first_bad == start;
      const bool open =
          std::ranges::count(answer.candidates, start) > 0 || answer.status == Status::inconclusive;
      state.counters[right ? "right" : open ? "open" : "wrong"] += 1;
      state.counters["trials"] += 1.0 * summary.trials / searches;
    }
  }
}

const std::pair<const char*, World> worlds[] = {
    {"many endings", [](Bench& bench, int minor) { return race_at(bench, from_nine(minor, 0.1)); }},
    {"many endings, faint start",
     [](Bench& bench, int minor) { return race_at(bench, rising(minor, 0.05, 0.5)); }},
    {"many endings, stray",
     [](Bench& bench, int minor) {
       return minor >= 4 && minor <= 7 ? segfault_in("stray") : race_at(bench, from_nine(minor, 0.4));
     }},
    {"errors",
     [](Bench& bench, int minor) {
       return bench.chance(0.3) ? Observation{.exit_code = 1} : bug_at(bench, from_nine(minor, 0.1));
     }},
    {"background",
     [](Bench& bench, int minor) {
       return bench.chance(0.02) ? segfault_in("background") : bug_at(bench, from_nine(minor, 0.1));
     }},
    {"older bug",
     [](Bench& bench, int minor) {
       const bool older = minor >= 5 && bench.chance(0.1);
       return older ? heap_abort("F0101 00:00:00.000000 1 x.cc:1] Check failed: n > 0")
                    : bug_at(bench, from_nine(minor, 0.4));
     }},
    {"flaky, then sure", [](Bench& bench, int minor) { return bug_at(bench, rising(minor, 0.3, 1)); }},
};

}  // namespace
}  // namespace crashbisect::engine

int main(int argc, char** argv) {
  for (const auto& [name, world] : crashbisect::engine::worlds)
    benchmark::RegisterBenchmark(name, crashbisect::engine::answers, world)->Iterations(1);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}

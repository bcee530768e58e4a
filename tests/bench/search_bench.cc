// The search's side of trials_bench.py (Trials), and the time that one call of assess takes (Assess).
#include <benchmark/benchmark.h>

#include "../search/simulator.cc"  // NOLINT(bugprone-suspicious-include): a benchmark is one source file

namespace crashbisect::search {
namespace {

constexpr int searches_per_cell = 508;

// Arguments: releases, then the rate and the faint rate in hundredths.
void trials_to_answer(benchmark::State& state) {
  const auto size = static_cast<int>(state.range(0));
  const auto edge = [&](int seed) { return 1 + seed * 37 % (size - 1); };
  const auto world = [&](int seed) {
    World made = step_world(size, edge(seed), static_cast<double>(state.range(1)) / 100);
    made.question.faint_rate = static_cast<double>(state.range(2)) / 100;
    return made;
  };
  for ([[maybe_unused]] auto once : state) {
    const Batch batch = simulate_many(searches_per_cell, world, [&](int seed, const Simulated& run) {
      return found_at(run.finding, edge(seed));
    });
    state.counters["trials"] = batch.mean_trials;
    state.counters["wrong"] = static_cast<double>(batch.wrong) / batch.searches;
  }
}

// Of 16 releases, some hit at 0.05 before the rest hit at 0.5. Argument: the faint rate in hundredths.
void faint_start(benchmark::State& state) {
  const auto world = [&](int seed) {
    World made = faint_start_world(seed);
    made.question.faint_rate = static_cast<double>(state.range(0)) / 100;
    return made;
  };
  for ([[maybe_unused]] auto once : state) {
    const Batch batch = simulate_many(4 * searches_per_cell, world, [](int seed, const Simulated& run) {
      return found_at(run.finding, faint_start_of(seed));
    });
    state.counters["trials"] = batch.mean_trials;
    state.counters["wrong"] = static_cast<double>(batch.wrong) / batch.searches;
  }
}

// Arguments: points, slots, and trials. The trials are spread over 40 points.
void one_assessment(benchmark::State& state) {
  const auto size = static_cast<int>(state.range(0));
  const auto each = static_cast<int>(state.range(2)) / 40;
  const Question question{{{size, 0, size - 1}}};
  Tallies tallies;
  for (int point = 1; point <= 40; ++point) {
    tallies[{(size - 1) * point / 40}] = {.hits = point > 20 ? 1 + each / 10 : 0, .clean = each};
  }
  for ([[maybe_unused]] auto call : state) {
    benchmark::DoNotOptimize(assess(question, tallies, {}, static_cast<int>(state.range(1))));
  }
}

BENCHMARK(trials_to_answer)
    ->Name("Trials")
    ->ArgsProduct({{16, 128}, {100, 50, 10, 2}, {5, 20}})
    ->Iterations(1);
BENCHMARK(faint_start)->Name("FaintStart")->Arg(5)->Arg(20)->Iterations(1);
BENCHMARK(one_assessment)
    ->Name("Assess")
    ->ArgsProduct({{128, 10000}, {1, 16}, {400, 30000}})
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace crashbisect::search

BENCHMARK_MAIN();

// The time that one call of assess takes.
#include <benchmark/benchmark.h>

#include "search/search.h"

namespace crashbisect::search {
namespace {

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

BENCHMARK(one_assessment)
    ->Name("Assess")
    ->ArgsProduct({{128, 10000}, {1, 16}, {400, 30000}})
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace crashbisect::search

BENCHMARK_MAIN();

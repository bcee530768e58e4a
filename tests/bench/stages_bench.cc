// Our side of trials_bench.py: the trials of `bisect --quick`, one at a time. Prints a line for each cell:
// releases, the rate in hundredths, mean trials, and the share of answers that aren't right.
#include <random>

#include "../stages/play.h"
#include "engine/stages/stages.h"

namespace crashbisect::engine {
namespace {

constexpr int searches_per_cell = 508;

void measure(int size, int percent) {
  double trials = 0;
  double missed = 0;
  for (int seed = 0; seed < searches_per_cell; ++seed) {
    StageRig rig(size);
    rig.plan.settings.quick = rig.plan.settings.auto_amplify = true;
    const int edge = 1 + seed * 37 % (size - 1);
    std::mt19937 random(seed);
    const Conclusion conclusion = rig.play(bisect, [&](const TrialSpec& spec) {
      return minor_of(spec) >= edge && std::bernoulli_distribution(percent / 100.0)(random)
                 ? segfault_in("bug")
                 : passing();
    });
    trials += rig.history.finished();
    missed += conclusion.answer->status != Status::found || conclusion.answer->first_bad != lib_at(edge);
  }
  fmt::print("{} {} {} {}\n", size, percent, trials / searches_per_cell, missed / searches_per_cell);
  std::fflush(stdout);
}

}  // namespace
}  // namespace crashbisect::engine

int main() {
  for (const int percent : {100, 50, 10, 2}) {
    for (const int size : {16, 128}) crashbisect::engine::measure(size, percent);
  }
}

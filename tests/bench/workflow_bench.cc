// workflow_bench [FIRST_SEED [COUNT]]: diagnoses random worlds, and lists each miss. Of one world it lists
// the trials too.
#include <fmt/format.h>

#include <future>

#include "../workflow/random_worlds.h"

int main(int argc, char** argv) {
  using crashbisect::workflow::score_worlds;
  const unsigned first = argc > 1 ? std::stoul(argv[1]) : 0;
  const unsigned count = argc > 2 ? std::stoul(argv[2]) : 5000;
  if (count == 1) {
    crashbisect::workflow::Investigation played(crashbisect::workflow::WorldMaker(first).make(), ~first);
    const crashbisect::Summary summary = played.run();
    for (const auto* cells : {&summary.combinations, &summary.cells}) {
      for (const crashbisect::Cell& cell : *cells)
        fmt::print("{} of {} at {}\n", cell.hits, cell.trials, describe(cell.point));
    }
  }
  auto second_half = std::async(std::launch::async, score_worlds, first + count / 2, count - count / 2);
  const auto a = score_worlds(first, count / 2);
  const auto b = second_half.get();
  fmt::print("{}{}{} worlds, {} with a false claim; of {} with an answer, {} got it; {} trials on average\n",
             a.misses, b.misses, count, a.with_false_claim + b.with_false_claim,
             a.with_answer + b.with_answer, a.answered + b.answered, (a.trials + b.trials) / count);
}

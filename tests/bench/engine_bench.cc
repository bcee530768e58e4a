// How often the whole engine is right in each world of engine/worlds.h, as a Markdown table.
// Usage: engine_bench [SEARCHES [FIRST_WORLD [LAST_WORLD]]]
#include "../engine/worlds.h"

int main(int argc, char** argv) {
  const auto& worlds = crashbisect::engine::worlds();
  const auto argument = [&](int index, size_t otherwise) {
    return index < argc ? std::stoul(argv[index]) : otherwise;
  };
  fmt::print("| world | right | open | wrong | trials |\n|---|--:|--:|--:|--:|\n");
  for (size_t i = argument(2, 0); i <= argument(3, worlds.size() - 1); ++i) {
    const auto score = crashbisect::engine::score_world(worlds.at(i), argument(1, 1000));
    fmt::print("| {} | {} | {} | {} | {:.0f} |\n", worlds[i].name, score.right, score.open, score.wrong,
               score.trials);
    if (!score.first_miss.empty()) fmt::print(stderr, "  first miss: {}\n", score.first_miss);
    std::fflush(stdout);
  }
}

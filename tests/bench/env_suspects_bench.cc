// How the commit that really fixed a crash is ranked, for each case of suspect_cases.yaml.
// Its argument is a folder that holds a clone of each repository, under the repository's name.
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <ctime>

#include "base/error.h"
#include "base/files.h"
#include "base/input/yaml.h"
#include "base/text.h"
#include "env/history.h"

namespace crashbisect::env {
namespace {

// A frame is "FUNCTION in FILE", where either may be "?".
Thread thread_of(const Field& frames) {
  Thread thread;
  for (const std::string& frame : frames.texts()) {
    const size_t joint = frame.rfind(" in ");
    const std::string function = replace_all(frame.substr(0, joint), "?", "");
    const std::string file = replace_all(frame.substr(joint + 4), "?", "");
    if (file.ends_with(".py")) {
      thread.python_frames.push_back({.file = file, .function = function});
    } else {
      thread.native_frames.push_back({.module = file, .function = function});
    }
  }
  return thread;
}

Event event_of(const Field& known) {
  Event event{.kind = Outcome::hang, .message = known.text_at("message")};
  for (const Field& thread : known.items_at("threads")) event.threads.push_back(thread_of(thread));
  if (const Field* stack = known.find("stack")) {
    const Thread thread = thread_of(*stack);
    event.kind = Outcome::crash;
    event.native_frames = thread.native_frames;
    event.python_frames = thread.python_frames;
  }
  return event;
}

// The place of the case's commit, where a tie counts against it; 0 if it has none.
long place_of(const Field& known, const fs::path& clone) {
  const std::clock_t start = std::clock();
  const RankedCommits ranked =
      rank_commits({.location = clone}, known.text_at("from"), known.text_at("to"), {event_of(known)},
                   std::nullopt, known.find("fix") != nullptr ? EdgeKind::fixed : EdgeKind::introduced, "");
  const std::string id = known.text_at("fix") + known.text_at("cause");
  const auto found =
      std::ranges::find_if(ranked.suspects, [&](const SuspectCommit& one) { return one.id.starts_with(id); });
  const bool listed = found != ranked.suspects.end();
  const long place = std::ranges::count_if(
      ranked.suspects, [&](const SuspectCommit& one) { return listed && one.score >= found->score; });
  fmt::print("{:<24} {:<6} {:>4} of {:<5} {:5.1f}s of CPU  {}\n", known.text_at("report"),
             known.find("fix") != nullptr ? "fix" : "cause", listed ? std::to_string(place) : "none",
             ranked.compared, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC,
             listed ? found->why : "");
  return place;
}

void measure(const fs::path& clones) {
  const Field cases = parse_yaml(read_input(Field::of_flag("cases", TESTS_DIR "/bench/suspect_cases.yaml")));
  std::vector<long> places;
  for (const Field& known : cases.items()) {
    const std::string report = known.text_at("report");
    const fs::path clone = clones / fs::path(report.substr(0, report.find('#'))).filename();
    if (!fs::exists(clone)) {
      fmt::print("{:<24} skipped: there is no {}\n", report, clone.string());
    } else if (const long place = place_of(known, clone); known.find("fix") != nullptr) {
      places.push_back(place);
    }
  }
  fmt::print("Of {} fixes, {} ranked first and {} in the first five.\n", places.size(),
             std::ranges::count(places, 1),
             std::ranges::count_if(places, [](long place) { return place >= 1 && place <= 5; }));
}

}  // namespace
}  // namespace crashbisect::env

int main(int argc, char** argv) {
  try {
    if (argc != 2) throw crashbisect::UserError("name the folder of clones: env_suspects_bench FOLDER");
    crashbisect::env::measure(argv[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}

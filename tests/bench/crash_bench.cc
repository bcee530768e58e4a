// How fast logs are read and trials are judged.
#include <benchmark/benchmark.h>
#include <sys/resource.h>

#include <csignal>
#include <string>

#include "base/files.h"
#include "crash/judge.h"
#include "crash/log/reader.h"

namespace crashbisect::crash {
namespace {

std::string bench_log(const std::string& name) { return read_file(TESTS_DIR "/crash/logs/" + name + ".log"); }

std::string training_lines(size_t bytes) {
  std::string text;
  for (int step = 0; text.size() < bytes; ++step) {
    text += "I0304 09:15:02." + std::to_string(100000 + step) + " 4410 train.py:88] step " +
            std::to_string(step) + ": loss=0." + std::to_string(step * 7919 % 10000) +
            ", grad_norm=1.25, examples/s=512\n";
  }
  return text;
}

// Every dialect, over and over: the most that the reader can be made to keep.
std::string failure_lines(size_t bytes) {
  std::string text;
  while (text.size() < bytes) {
    for (const auto& entry : fs::directory_iterator(TESTS_DIR "/crash/logs")) text += read_file(entry.path());
  }
  return text;
}

// A gigabyte with one crash in its middle.
void read_a_gigabyte(benchmark::State& state, std::string (*lines)(size_t)) {
  const std::string chunk = lines(1000000), crash = bench_log("heap-abort");
  constexpr int chunks = 1000;
  for ([[maybe_unused]] auto round : state) {
    LogReader reader;
    for (int fed = 0; fed < chunks; ++fed) {
      reader.feed(chunk);
      if (fed == chunks / 2) reader.feed(crash);
    }
    if (reader.finish().deaths.empty()) state.SkipWithError("the crash was missed");
  }
  state.SetBytesProcessed(state.iterations() * chunks * std::ssize(chunk));
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  state.counters["peak_MB"] = static_cast<double>(usage.ru_maxrss) / 1024;
}

void judge_a_trial(benchmark::State& state, const Observation& observation) {
  judge(observation);  // compiles the patterns
  for ([[maybe_unused]] auto round : state) benchmark::DoNotOptimize(judge(observation));
}

BENCHMARK_CAPTURE(read_a_gigabyte, training, training_lines)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(read_a_gigabyte, failures, failure_lines)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(judge_a_trial, silent_pass, Observation{})->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(judge_a_trial, pass_with_4KB, Observation{.output = training_lines(4000)})
    ->Unit(benchmark::kMicrosecond);
BENCHMARK_CAPTURE(judge_a_trial, crash,
                  Observation{
                      .ending = Ending::signaled, .signal = SIGABRT, .errors = bench_log("heap-abort")})
    ->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace crashbisect::crash

BENCHMARK_MAIN();

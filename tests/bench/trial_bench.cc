// What the worker adds to a trial, and what a crash's stacks cost. Each benchmark runs ours and the peer's in
// turns, so that both meet the same load, and reports the ratio.
//
// It runs the python3 on PATH, or $BENCH_PYTHON. The program is its own worker.
#include <benchmark/benchmark.h>
#include <sys/times.h>

#include <algorithm>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "trial/executor/executor.h"

namespace crashbisect::trial {
namespace {

std::string python() {
  static const std::string path(trim(run_tool({.argv = {variable("BENCH_PYTHON").value_or("python3"), "-c",
                                                        "import sys; print(sys.executable)"}})
                                         .output));
  return path;
}

template <typename Work>
double seconds_of(Work work) {
  const double start = monotonic_seconds();
  work();
  return monotonic_seconds() - start;
}

// Ours and that of the children that have ended. Other load moves it far less than it moves the wall time.
double cpu_ticks() {
  tms used{};
  times(&used);
  return static_cast<double>(used.tms_utime + used.tms_stime + used.tms_cutime + used.tms_cstime);
}

double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

std::vector<Observation> run_all(Executor& executor, Launch request, int trials) {
  request.variables = current_variables();
  request.private_home = true;
  for (request.id = 0; request.id < trials; ++request.id) executor.submit(request);
  std::vector<Observation> all;
  while (std::ssize(all) < trials) {
    for (Observation& seen : executor.poll(1)) {
      invariant(seen.traced == request.trace, "trials are traced as asked");
      all.push_back(std::move(seen));
    }
  }
  return all;
}

void empty_trials_beside_xargs(benchmark::State& state) {
  constexpr int trials = 1000;
  const int jobs = static_cast<int>(state.range(0));
  std::string lines;
  for (int i = 0; i < trials; ++i) lines += "pass\n";
  std::vector<double> ours, xargs, ratios, cpu_ratios;
  for ([[maybe_unused]] auto round : state) {
    const double cpu_at_start = cpu_ticks();
    ours.push_back(seconds_of([&] {
      const auto executor = make_local_executor({.jobs = jobs, .worker_program = own_program()});
      run_all(*executor, {.argv = {python(), "-S", "-c", "pass"}}, trials);
    }));
    const double cpu_between = cpu_ticks();
    xargs.push_back(seconds_of([&] {
      const ToolResult result = run_tool(
          {.argv = {"xargs", "-n1", "-P" + std::to_string(jobs), python(), "-S", "-c"}, .input = lines});
      invariant(result.ok(), "xargs passes");
    }));
    ratios.push_back(ours.back() / xargs.back());
    cpu_ratios.push_back((cpu_between - cpu_at_start) / (cpu_ticks() - cpu_between));
  }
  state.counters["ours_s"] = median(ours);
  state.counters["xargs_s"] = median(xargs);
  state.counters["ratio"] = median(ratios);
  state.counters["cpu_ratio"] = median(cpu_ratios);
}

// The cost of stacks is a crashing trial's time with them, less its time bare.
void crash_stacks_beside_gdb(benchmark::State& state) {
  const std::vector<std::string> crash{python(), "-S", "-c",
                                       "import ctypes, _thread, time\n"
                                       "for _ in range(" +
                                           std::to_string(state.range(0)) +
                                           "): _thread.start_new_thread(time.sleep, (60,))\n"
                                           "ctypes.string_at(8, 1)"};
  std::vector<std::string> under_gdb{"gdb",
                                     "-batch",
                                     "-nx",
                                     "-iex",
                                     "set debuginfod enabled off",
                                     "-ex",
                                     "run",
                                     "-ex",
                                     "thread apply all bt",
                                     "--args"};
  under_gdb.insert(under_gdb.end(), crash.begin(), crash.end());
  const auto executor = make_local_executor({.worker_program = own_program()});
  std::vector<double> bare, traced, gdb;
  for ([[maybe_unused]] auto round : state) {
    bare.push_back(seconds_of([&] { run_all(*executor, {.argv = crash, .trace = false}, 1); }));
    traced.push_back(seconds_of([&] {
      const Observation seen = run_all(*executor, {.argv = crash}, 1).front();
      invariant(std::ssize(seen.threads) == state.range(0) + 1, "we get every thread's stack");
    }));
    gdb.push_back(seconds_of([&] {
      const Observation seen = run_all(*executor, {.argv = under_gdb, .trace = false}, 1).front();
      invariant(contains(seen.output, "ffi_call"), "gdb gets the stack");
    }));
  }
  state.counters["bare_ms"] = 1000 * median(bare);
  state.counters["traced_ms"] = 1000 * median(traced);
  state.counters["gdb_ms"] = 1000 * median(gdb);
  state.counters["whole_trial_ratio"] = median(traced) / median(gdb);
  state.counters["ratio"] = (median(traced) - median(bare)) / (median(gdb) - median(bare));
}

BENCHMARK(empty_trials_beside_xargs)
    ->ArgName("jobs")
    ->Arg(1)
    ->Arg(2)
    ->Iterations(3)
    ->Unit(benchmark::kSecond);
BENCHMARK(crash_stacks_beside_gdb)
    ->ArgName("threads")
    ->Arg(0)
    ->Arg(32)
    ->Iterations(11)
    ->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace crashbisect::trial

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "worker")
    return crashbisect::trial::worker_main({argv + 2, argv + argc});
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
}

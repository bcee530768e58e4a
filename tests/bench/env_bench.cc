// How soon a cached environment is ready, by the number of files in it.
#include <benchmark/benchmark.h>

#include "base/files.h"
#include "base/process.h"
#include "env/installer.h"

namespace crashbisect::env {
namespace {

constexpr const char* wheel_writer = R"(
import sys, zipfile
with zipfile.ZipFile(sys.argv[1] + "/large-1-py3-none-any.whl", "w") as wheel:
    for number in range(int(sys.argv[2])):
        wheel.writestr("large/part%d/file%d.txt" % (number // 10, number), "")
    wheel.writestr("large-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: large\nVersion: 1\n")
    wheel.writestr("large-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    wheel.writestr("large-1.dist-info/RECORD", "")
)";

// Resolving and installing, which includes checking that no file has changed.
void cached_environment(benchmark::State& state) {
  const TempDir folder;
  run_tool({.argv = {"python3", "-c", wheel_writer, folder.path(), std::to_string(state.range(0))}});
  const auto installer = make_installer({folder.path() / "cache", default_tools_folder()});
  const EnvironmentSpec spec{.pip = {"large"}, .sources = {.find_links = {folder.path()}, .no_index = true}};
  const auto ready = [&] {
    return std::get<Environment>(installer->install(std::get<Lock>(installer->resolve({spec})), spec));
  };
  ready();
  for (auto _ : state) benchmark::DoNotOptimize(ready());
}
// About as many as numpy has, and as TensorFlow has.
BENCHMARK(cached_environment)->Arg(1000)->Arg(15000)->Iterations(20)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace crashbisect::env

BENCHMARK_MAIN();

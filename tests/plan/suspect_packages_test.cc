#include "plan/suspect_packages.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace crashbisect::plan {
namespace {

std::string in_package(const std::string& name) {
  return "/env/lib/python3.9/site-packages/" + name + "/code";
}

const env::Inventory installed{
    .distributions = {
        {"jax", "0.4.27", {"numpy>=1", "jaxlib>=0.4.23; extra == 'cpu'", "pytest; extra == 'test'"}},
        {"jaxlib", "0.4.27", {"numpy"}},
        {"numpy", "1.26.4"},
        {"pytest", "8.0"},
        {"pytest-cov", "5.0", {"pytest"}},
        {"scipy", "1.4.0", {"numpy"}},
        {"torch", "1.3.1", {"numpy"}},
        {"mine", "1.0", {"numpy"}, "/src/mine"}}};

// As "jaxlib+jax numpy python", with a ! after an independent one.
std::string ranked(const CrashTraces& traces) {
  const auto owner_of = [](const std::string& file) { return split(file, '/').at(5); };
  std::vector<std::string> words;
  for (const SuspectPackage& suspect : rank_suspect_packages(traces, installed, "3.9.18", owner_of)) {
    words.push_back(suspect.axis.name() +
                    (suspect.followers.empty() ? "" : "+" + join(suspect.followers, "+")) +
                    (suspect.independent ? "!" : ""));
  }
  return join(words, " ");
}

TEST(SuspectPackages, NativeFramesComeFirstAndTakeAlongWhatIsReleasedWithThem) {
  EXPECT_EQ(ranked({{{.python_frames = {{in_package("jax")}},
                      .native_frames = {{"/lib/libc.so.6"}, {in_package("jaxlib")}}}}}),
            "jaxlib+jax numpy python");
}

TEST(SuspectPackages, APluginWithVersionsOfItsOwnDoesNotFollow) {
  EXPECT_EQ(ranked({{{.python_frames = {{in_package("pytest")}}}}}), "pytest python");
}

TEST(SuspectPackages, ACrashInTheInterpreterAloneBlamesPython) {
  EXPECT_EQ(ranked({{{.python_frames = {{"/src/job.py"}}, .native_frames = {{"/usr/bin/python3.9"}}}}}),
            "python");
}

TEST(SuspectPackages, WithNoPackageOnTheStackThoseWithLoadedLibrariesAreSuspects) {
  EXPECT_EQ(ranked({{{.native_frames = {{"/lib/libc.so.6"}}}}, {in_package("scipy")}}), "scipy numpy python");
}

TEST(SuspectPackages, ACrashInAnImportMayNeedAPackageThatWasLoadedEarlier) {
  const Event event{.python_frames = {{"<frozen importlib._bootstrap>"}, {in_package("torch")}}};
  EXPECT_EQ(ranked({{event}, {in_package("numpy"), in_package("scipy"), in_package("torch")}}),
            "torch numpy scipy! python");
}

TEST(SuspectPackages, AHangIsBlamedOnAllThreadsAndALocalProjectOnlyThroughWhatItNeeds) {
  EXPECT_EQ(ranked({{{.kind = Outcome::hang, .threads = {{.python_frames = {{in_package("mine")}}}}}}}),
            "numpy python");
}

}  // namespace
}  // namespace crashbisect::plan

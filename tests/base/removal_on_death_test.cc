#include "base/removal_on_death.h"

#include <gtest/gtest.h>

#include <chrono>
#include <csignal>
#include <thread>

namespace crashbisect::inline base {
namespace {

void be_killed_while_guarding(const fs::path& path) {
  const RemovalOnDeath removal({path});
  std::raise(SIGKILL);
}

TEST(RemovalOnDeath, RemovesOnlyItsPathsAndOnlyIfTheProcessDies) {
  const TempDir folder;
  const fs::path guarded = folder.path() / "a *";
  write_file(guarded / "file", "");
  write_file(folder.path() / "a b", "");
  { const RemovalOnDeath removal({guarded}); }
  EXPECT_TRUE(fs::exists(guarded / "file"));

  EXPECT_EXIT(be_killed_while_guarding(guarded), testing::KilledBySignal(SIGKILL), "");
  for (int waits = 0; waits < 3000 && fs::exists(guarded); ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  EXPECT_FALSE(fs::exists(guarded));
  EXPECT_TRUE(fs::exists(folder.path() / "a b"));
}

}  // namespace
}  // namespace crashbisect::inline base

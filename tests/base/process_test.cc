#include "base/process.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>

#include "base/error.h"
#include "base/files.h"
#include "base/interrupt.h"

namespace crashbisect::inline base {
namespace {

TEST(Tool, GetsItsWordsInputAndVariablesUntouched) {
  const ToolResult result =
      run_tool({.argv = {"sh", "-c", R"(printf '[%s]' "$@" "$X"; cat >&2)", "sh", "a \"b\"", "", "$(c)"},
                .variables = {{"X", "1 2"}},
                .input = "typed"});
  EXPECT_EQ(result.output, "[a \"b\"][][$(c)][1 2]");
  EXPECT_EQ(result.errors, "typed");
}

TEST(Tool, ASignalIsNotAnExitCode) {
  EXPECT_EQ(run_tool({.argv = {"sh", "-c", "exit 11"}}).signal, 0);
  EXPECT_EQ(run_tool({.argv = {"sh", "-c", "kill -TERM $$"}}).signal, SIGTERM);
}

TEST(Tool, InheritsNoOtherDescriptor) {
  const Descriptor leaky(fcntl(2, F_DUPFD, 200));
  EXPECT_FALSE(run_tool({.argv = {"test", "-e", "/proc/self/fd/" + std::to_string(leaky.get())}}).ok());
}

TEST(Tool, EndsAtItsTimeoutOrWhenAbandoned) {
  EXPECT_TRUE(run_tool({.argv = {"sleep", "1000"}, .timeout = 0.05}).timed_out);
  int looks = 0;
  const AbandonScope scope([&] { return ++looks > 1; });
  EXPECT_THROW(run_tool({.argv = {"sleep", "1000"}}), Interrupted);
}

TEST(Tool, ThatCannotStartIsAnError) {
  EXPECT_THROW(run_tool({.argv = {"no-such-program"}}), Error);
  EXPECT_THROW(run_tool({.argv = {"true"}, .cwd = "/no/such/folder"}), Error);
}

TEST(Spawn, ReportsTheSameFailuresWithAndWithoutSharedMemory) {
  for (const bool shares_memory : {false, true}) {
    const auto failure_of = [&](ProcessSpec process) -> std::string {
      process.shares_memory = shares_memory;
      try {
        int status = 0;
        waitpid(spawn(process), &status, 0);
        return "exit " + std::to_string(WEXITSTATUS(status));
      } catch (const Error& error) {
        return error.what();
      }
    };
    EXPECT_EQ(failure_of({.argv = {"sh", "-c", "exit 7"}}), "exit 7");
    EXPECT_EQ(failure_of({.argv = {"/dev/null"}}), "cannot start /dev/null: Permission denied");
    EXPECT_EQ(failure_of({.argv = {"true"}, .cwd = "/no/such/folder"}),
              "cannot start true: No such file or directory");
    EXPECT_EQ(failure_of({.argv = {"true"}, .in_child = [] { return EPERM; }}),
              "cannot start true: Operation not permitted");
  }
}

TEST(Signals, AreKnownByNameAndNumber) {
  EXPECT_EQ(signal_name(SIGSEGV), "SIGSEGV");
  EXPECT_EQ(signal_number("segv"), SIGSEGV);
  EXPECT_EQ(signal_number("6"), SIGABRT);
  EXPECT_EQ(signal_number("SIGNOPE"), std::nullopt);
}

TEST(Files, AnExclusiveLockWaitsForSharedOnes) {
  const TempDir folder;
  const fs::path path = folder.path() / "a/lock";
  {
    const FileLock reader = FileLock::acquire(path, FileLock::Mode::shared);
    EXPECT_TRUE(FileLock::try_acquire(path, FileLock::Mode::shared));
    EXPECT_FALSE(FileLock::try_acquire(path, FileLock::Mode::exclusive));
  }
  EXPECT_TRUE(FileLock::try_acquire(path, FileLock::Mode::exclusive));
}

TEST(Files, RemovingATreeFollowsNoLink) {
  const TempDir folder;
  write_file(folder.path() / "kept/file", "x");
  write_file(folder.path() / "tree/locked/file", "x");
  fs::create_directory_symlink(folder.path() / "kept", folder.path() / "tree/link");
  fs::permissions(folder.path() / "tree/locked", fs::perms::none);
  remove_tree(folder.path() / "tree");
  EXPECT_FALSE(fs::exists(folder.path() / "tree"));
  EXPECT_EQ(read_file(folder.path() / "kept/file"), "x");
}

}  // namespace
}  // namespace crashbisect::inline base

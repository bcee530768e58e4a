#include "inspect/procfs.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <future>

#include "base/process.h"

namespace crashbisect::inspect {
namespace {

TEST(Procfs, AChildIsFoundUntilItIsReaped) {
  const pid_t child = spawn({.argv = {"sleep", "60"}});
  EXPECT_EQ(task_status(child).value().parent, getpid());
  EXPECT_TRUE(descends_from(child, getpid()));
  EXPECT_THAT(descendants_of(getpid()), testing::ElementsAre(child));
  EXPECT_THAT(descendants_of(getpid(), {child}), testing::IsEmpty());
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_FALSE(task_status(child));
  EXPECT_FALSE(descends_from(child, getpid()));
}

TEST(Procfs, AThreadBelongsToItsProcess) {
  std::async(std::launch::async, [] {
    EXPECT_THAT(threads_of(getpid()), testing::Contains(gettid()));
    EXPECT_EQ(task_status(gettid()).value().process, getpid());
  }).get();
}

TEST(Procfs, OurOwnProgramIsMappedAsCode) {
  EXPECT_TRUE(std::ranges::any_of(mappings_of(getpid()), [](const Mapping& mapping) {
    return mapping.executable && mapping.path == own_program();
  }));
}

TEST(Procfs, AFieldIsWhatFollowsItsKey) {
  EXPECT_EQ(field_of("Name:\tpython\nTracerPid:\t 17\n", "TracerPid"), "17");
  EXPECT_EQ(field_of("Name:\tpython\n", "Pid"), "");
  EXPECT_EQ(kernel_file("/proc/no such file"), "");
}

}  // namespace
}  // namespace crashbisect::inspect

#include "trial/machine.h"

#include <sched.h>

#include "trial/worker/children.h"
#include "trials.h"

namespace crashbisect::trial {
namespace {

TEST(MachineFacts, AreFilledIn) {
  const Machine machine = describe_machine();
  EXPECT_THAT(machine.kernel, StartsWith("Linux "));
  EXPECT_THAT(machine.libc, StartsWith("glibc 2."));
  EXPECT_THAT((std::vector{machine.os, machine.cpu, machine.host, machine.user}),
              testing::Each(Not(IsEmpty())));
  EXPECT_GT(machine.memory, 1U << 20);
  EXPECT_EQ(machine.limits.at("nofile") + "\n", observe(shell_trial("ulimit -n")).output);
}

TEST(MachineFacts, CoresAreThoseThatWeMayUseAndATrialKeepsThemAll) {
  const std::string allowed =
      observe(command_trial({"grep", "Cpus_allowed_list", "/proc/self/status"})).output;
  EXPECT_THAT(read_file("/proc/self/status"), HasSubstr("\n" + allowed));
  EXPECT_THAT(allowed, Not(IsEmpty()));

  cpu_set_t all;
  cpu_set_t one;
  ASSERT_EQ(sched_getaffinity(0, sizeof(all), &all), 0);
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  ASSERT_EQ(sched_setaffinity(0, sizeof(one), &one), 0);
  EXPECT_EQ(describe_machine().cores, 1);
  sched_setaffinity(0, sizeof(all), &all);
}

TEST(OomEvidence, IsARiseOfTheKernelsCount) {
  const TempDir group;
  const fs::path file = group.path() / "memory.oom_control";
  write_file(file, "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n");
  const OomCounter counter(file);
  write_file(file, "oom_kill_disable 1\nunder_oom 1\noom_kill 2\n");
  EXPECT_EQ(counter.evidence(), "");
  write_file(file, "oom_kill_disable 0\nunder_oom 0\noom_kill 3\n");
  EXPECT_THAT(counter.evidence(), HasSubstr("memory.oom_control rose from 2 to 3"));
  EXPECT_THAT(read_file(OomCounter::own_file()), HasSubstr("oom_kill "));
}

}  // namespace
}  // namespace crashbisect::trial

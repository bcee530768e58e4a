#include "trial/injected/guard_records.h"
#include "trials.h"

namespace crashbisect::trial {
namespace {

Launch guarded(Launch launch) {
  launch.heap_guarded = true;
  return launch;
}

Launch misusing(const std::string& code) {
  return guarded(python_trial("import ctypes, _thread, sys\nlib = ctypes.CDLL('" TRIAL_FAULTY "')\n" + code));
}

// "role: innermost function" for each stack.
std::vector<std::string> culprits_in(const Observation& seen) {
  std::vector<std::string> culprits;
  for (const RoleStack& stack : seen.explanation.value().stacks)
    culprits.push_back(stack.role + ": " + stack.thread.native_frames.at(0).function);
  return culprits;
}

TEST(Guard, ADoubleFreeHasBothThreadsWithTheirPythonFrames) {
  const Observation seen =
      observe(misusing("done = _thread.allocate_lock(); done.acquire()\n"
                       "def fírst(): lib.free_block(); done.release()\n"
                       "lib.make_block(40); _thread.start_new_thread(fírst, ()); done.acquire()\n"
                       "lib.free_block_again()"));
  ASSERT_THAT(culprits_in(seen),
              ElementsAre("fault: free_block_again", "free: free_block", "allocation: make_block"));
  const Explanation& found = *seen.explanation;
  EXPECT_EQ(found.kind, FaultKind::double_free);
  EXPECT_EQ(found.size, 40U);
  EXPECT_NE(found.stacks[0].thread.id, found.stacks[1].thread.id);
  EXPECT_THAT(found.stacks[0].thread.python_frames, ElementsAre(PythonFrame{"<string>", 6, "<module>"}));
  EXPECT_THAT(found.stacks[1].thread.python_frames, ElementsAre(PythonFrame{"<string>", 4, "fírst"}));
  EXPECT_THAT(found.stacks[1].thread.native_frames,
              Contains(testing::Field(&NativeFrame::function, "ffi_call")));
}

TEST(Guard, AUseAfterFreeHasTheStackOfTheUse) {
  const std::map<std::string, std::string> uses{
      {"make_block(40); lib.free_block(); lib.write_at(8)", "write_at"},
      {"make_block(900000); lib.free_block(); lib.read_at(8)", "read_at"},
      {"make_block(40); lib.free_block(); lib.follow_pointer()", "follow_pointer"},
      {"make_block(40); lib.free_block(); lib.free_pointer()", "free_pointer"}};
  for (const auto& [code, use] : uses) {
    const Observation seen = observe(misusing("lib." + code));
    EXPECT_THAT(culprits_in(seen),
                ElementsAre("fault: " + use, "free: free_block", "allocation: make_block"));
    EXPECT_EQ(seen.explanation->kind, FaultKind::use_after_free);
  }
}

TEST(Guard, AnOverflowHasTheStackOfTheWrite) {
  const Observation seen = observe(misusing("lib.make_block(48); lib.write_at(48)"));
  EXPECT_THAT(culprits_in(seen), ElementsAre("fault: write_at", "allocation: make_block"));
  EXPECT_EQ(seen.explanation->kind, FaultKind::overflow);
}

TEST(Guard, DamageIsFoundLaterAndItsSizeThenLeadsToTheWrite) {
  const Observation late = observe(misusing("lib.make_common_block(56); lib.free_block(); lib.write_at(8)"));
  EXPECT_THAT(culprits_in(late), ElementsAre("free: free_block", "allocation: make_common_block"));

  Launch by_one_byte = misusing("lib.make_block(1001); lib.write_at(1001); lib.free_block()");
  EXPECT_THAT(culprits_in(observe(by_one_byte)), ElementsAre("allocation: make_block"));
  by_one_byte.variables["CRASHBISECT_GUARD_SIZE"] = "1001";
  EXPECT_THAT(culprits_in(observe(by_one_byte)), ElementsAre("fault: write_at", "allocation: make_block"));
}

TEST(Guard, AnotherKindOfCrashIsNotBlamedOnTheHeapAndStillReachesTheJobsHandler) {
  const Observation seen = observe(misusing("lib.make_block(40); lib.free_block(); lib.follow_null()"));
  EXPECT_FALSE(seen.explanation);
  EXPECT_THAT(seen.errors, HasSubstr("Fatal Python error: Segmentation fault"));
  EXPECT_EQ(seen.threads.at(0).native_frames.at(0).function, "follow_null");
}

TEST(Guard, CorrectProgramsPassWithNothingFound) {
  Launch forks = guarded(command_trial({TRIAL_ALLOCATING, "forks"}));
  forks.delays = "free";
  for (const Launch& launch : {forks, misusing("lib.make_block(48); lib.read_at(48); lib.free_block()")}) {
    const Observation seen = observe(launch);
    EXPECT_EQ(seen.ending, Ending::exited);
    EXPECT_EQ(seen.output + seen.errors, "");
    EXPECT_FALSE(seen.explanation);
  }
}

TEST(Guard, FreedMemoryIsGivenBack) {
  EXPECT_LT(std::stoi(observe(guarded(command_trial({TRIAL_ALLOCATING, "gigabytes"}))).output), 250);
}

TEST(Guard, ItSaysWhenItWasNotLoaded) {
  const TempDir empty;
  EXPECT_TRUE(read_guard_records(empty.path(), {}, "/").value().unwatched);
}

TEST(Guard, ADeadlockOfAMutexAndTheGilNamesBoth) {
  // PyDLL keeps the GIL during a call. The thread needs it to come back from its sleep.
  Launch launch = misusing(
      "import time; taken = _thread.allocate_lock(); taken.acquire()\n"
      "def hold():\n"
      "  lib.lock_mutex(0); taken.release()\n"
      "  while True: time.sleep(0.01)\n"
      "_thread.start_new_thread(hold, ()); taken.acquire()\n"
      "ctypes.PyDLL(lib._name).lock_mutex(0)");
  launch.idle = 3;
  launch.timeout = 10;
  const Explanation found = observe(launch).explanation.value();
  EXPECT_EQ(found.kind, FaultKind::deadlock);
  ASSERT_EQ(found.stacks.size(), 4U);
  const size_t mutex = found.stacks[0].lock == "mutex" ? 0 : 2;
  EXPECT_EQ(found.stacks[mutex].thread.name, "main");
  EXPECT_EQ(found.stacks[mutex + 1].thread.native_frames.at(0).function, "lock_mutex");
  EXPECT_EQ(found.stacks[mutex + 1].thread.python_frames.at(0).function, "hold");
  EXPECT_EQ(found.stacks[2 - mutex].lock, "GIL");
  EXPECT_EQ(found.stacks[3 - mutex].thread.name, "main");
}

// In process 1, which has two Python threads.
GuardRecord wait_of(int waiter, const std::string& lock, int holder, const std::string& more = "",
                    const std::string& file = "job.py") {
  return parse_guard_record("process 1\npython_threads 2\nlock " + lock + "\n" + more + "\nstack " +
                            std::to_string(waiter) + " waits\npython 3 f\t" + file + "\nstack " +
                            std::to_string(holder) + " holds\n");
}

FaultKind kind_of_waits(const std::vector<GuardRecord>& waits) {
  return explain_waits(waits, {}).value_or(Explanation{}).kind;
}

TEST(LockWaits, ACycleIsADeadlockWithoutThoseWhoOnlyWaitForIt) {
  const Explanation found =
      explain_waits({wait_of(1, "join", 2), wait_of(2, "mutex", 3), wait_of(3, "_thread.lock", 2)}, {})
          .value();
  EXPECT_EQ(found.kind, FaultKind::deadlock);
  std::vector<std::string> steps;
  for (const RoleStack& stack : found.stacks)
    steps.push_back(stack.thread.id + " " + stack.role + " " + stack.lock);
  EXPECT_THAT(steps,
              ElementsAre("2 waits mutex", "3 holds mutex", "3 waits _thread.lock", "2 holds _thread.lock"));
}

TEST(LockWaits, ALockThatNoThreadCanReleaseIsADeadlock) {
  EXPECT_EQ(kind_of_waits({wait_of(2, "mutex", 2)}), FaultKind::deadlock);
  EXPECT_EQ(kind_of_waits({wait_of(1, "_thread.RLock", 9, "holder_gone 1")}), FaultKind::deadlock);
  EXPECT_EQ(kind_of_waits({wait_of(1, "_thread.lock", 1), wait_of(2, "_thread.lock", 1)}),
            FaultKind::deadlock);
}

TEST(LockWaits, ALockWithAnUnknownHolderIsADeadlockOnlyIfEveryThreadWaits) {
  GuardRecord unknown = wait_of(2, "_thread.lock", 0);
  unknown.stacks.pop_back();
  const Explanation found = explain_waits({wait_of(1, "_thread.RLock", 2), unknown}, {}).value();
  EXPECT_EQ(found.kind, FaultKind::deadlock);
  std::vector<std::string> steps;
  for (const RoleStack& stack : found.stacks) steps.push_back(stack.thread.id + " " + stack.role);
  EXPECT_THAT(steps, ElementsAre("1 waits", "2 holds", "2 waits"));
  EXPECT_FALSE(explain_waits({unknown}, {}));
}

TEST(LockWaits, WaitingForASignalOrForABusyThreadIsNoDeadlock) {
  EXPECT_EQ(kind_of_waits({wait_of(1, "_thread.lock", 1)}), FaultKind::none);
  EXPECT_EQ(
      kind_of_waits({wait_of(1, "_thread.lock", 2), wait_of(2, "_thread.lock", 2, "", "/lib/threading.py")}),
      FaultKind::none);
  const Explanation found = explain_waits({wait_of(1, "mutex", 2, "holder_handle 255")},
                                          {{.id = "2", .native_frames = {{.function = "read"}}},
                                           {.id = "0xff", .python_frames = {{"a.py", 1, "g"}}}})
                                .value();
  EXPECT_EQ(found.kind, FaultKind::none);
  EXPECT_EQ(found.stacks.back().role, "running");
  EXPECT_EQ(found.stacks.back().thread.native_frames.at(0).function, "read");
  EXPECT_EQ(found.stacks.back().thread.python_frames.at(0).function, "g");
}

}  // namespace
}  // namespace crashbisect::trial

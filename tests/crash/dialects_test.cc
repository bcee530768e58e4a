#include <gmock/gmock.h>

#include "samples.h"

namespace crashbisect::crash {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pair;

Death only_death(const std::string& text) {
  const LogReading log = read_log(text);
  EXPECT_EQ(log.deaths.size(), 1U) << text;
  return log.deaths.empty() ? Death() : log.deaths.front();
}

Event only_event(const std::string& text) { return only_death(text).event; }

auto has_note(Mark kind, const std::string& text) {
  return Contains(AllOf(Field(&LogNote::kind, kind), Field(&LogNote::text, HasSubstr(text))));
}

TEST(Faulthandler, TheCurrentThreadIsBlamedAndComesFirst) {
  for (const char* name : {"python-3.6-segv", "python-3.13-segv"}) {
    const Death death = only_death(sample_log(name));
    EXPECT_EQ(death.event.signal, "SIGSEGV");
    EXPECT_EQ(death.event.faulting_thread, FaultingThread::python);
    EXPECT_THAT(functions_of(death.event.python_frames), ElementsAre("read_batch", "<module>"));
    EXPECT_THAT(death.event.python_frames.at(0),
                AllOf(Field(&PythonFrame::file, testing::EndsWith("job.py")), Field(&PythonFrame::line, 6)));
    EXPECT_THAT(death.event.threads,
                ElementsAre(Field(&Thread::faulting, true), Field(&Thread::faulting, false)));
    EXPECT_THAT(death.dialects, ElementsAre("faulthandler", "shell"));
  }
}

TEST(Faulthandler, AWholeDumpWithoutACurrentThreadMeansANativeOne) {
  const std::string log = sample_log("native-thread");
  for (const std::string& text : {log, replace_all(log, " <module>", "")}) {
    const Event event = only_event(text);
    EXPECT_EQ(event.faulting_thread, FaultingThread::native);
    EXPECT_THAT(event.python_frames, IsEmpty());
    EXPECT_EQ(event.threads.size(), 2U);
  }
}

TEST(Faulthandler, ADumpWithAGapBlamesNobodyAndTheHandlersSignalIsAftermath) {
  const LogReading log = read_log(sample_log("cut-dump"));
  ASSERT_EQ(log.deaths.size(), 1U);
  const Event& event = log.deaths[0].event;
  EXPECT_EQ(event.faulting_thread, FaultingThread::unknown);
  EXPECT_THAT(event.threads, Each(Field(&Thread::faulting, false)));
  EXPECT_THAT(event.native_frames, IsEmpty());
  EXPECT_THAT(log.notes, has_note(Mark::aftermath, "second signal"));
  EXPECT_THAT(log.notes, has_note(Mark::context, "libtrace.so.2 failed to load"));
}

TEST(Faulthandler, FramesAfterAGapAreNotTheCurrentThreads) {
  const Event event = only_event(
      "Fatal Python error: Segmentation fault\n\nCurrent thread 0x01 (most recent call first):\n"
      "  File \"a.py\", line 1 in guilty\n[... 90 lines omitted ...]\n  File \"b.py\", line 2 in innocent\n");
  EXPECT_THAT(functions_of(event.python_frames), ElementsAre("guilty"));
}

TEST(Faulthandler, TheCStackHeadingIsNoCurrentThreadAndHandlerFramesGo) {
  const Event event = only_event(sample_log("c-stack"));
  EXPECT_EQ(event.signal, "SIGBUS");
  EXPECT_EQ(event.faulting_thread, FaultingThread::native);
  EXPECT_THAT(functions_of(event.native_frames), ElementsAre("codec::decode_block(codec::Block*)", ""));
  EXPECT_THAT(event.module, HasSubstr("libcodec.so"));
}

TEST(Faulthandler, TwoDumpsAtOnceBlameNobody) {
  const LogReading log = read_log(
      "Fatal Python error: Segmentation fault\nFatal Python error: Segmentation fault\n"
      "Current thread 0x01 (most recent call first):\nThread 0x02 (most recent call first):\n"
      "  File \"a.py\", line 1 in either\nCurrent thread 0x03 (most recent call first):\n  File \"a.py\", "
      "line 2 in or\n");
  ASSERT_FALSE(log.deaths.empty());
  for (const Death& death : log.deaths) EXPECT_THAT(death.event.python_frames, IsEmpty());
}

TEST(Faulthandler, ATimeoutIsAHangAndARequestedDumpIsNothing) {
  const std::string stack =
      "Current thread 0x01 (most recent call first):\n  File \"a.py\", line 1 in wait\n";
  const Event event = only_event("Timeout (0:00:30)!\n" + stack);
  EXPECT_EQ(event.kind, Outcome::hang);
  EXPECT_THAT(event.threads, ElementsAre(Field(&Thread::faulting, false)));
  EXPECT_THAT(read_log(stack).deaths, IsEmpty());
}

TEST(Aborts, TheMessageTheDumpAndTheShellsLineAreOneDeath) {
  const Event heap = only_event(sample_log("heap-abort"));
  EXPECT_EQ(headline(heap), "SIGABRT: double free or corruption (top)");
  EXPECT_EQ(heap.family, "memory");
  EXPECT_EQ(heap.python_frames.at(0).function, "read_batch");

  const Event thrown = only_event(sample_log("uncaught-exception"));
  EXPECT_EQ(thrown.exception, "std::out_of_range");
  EXPECT_THAT(thrown.message, HasSubstr("row 812 is past the end"));
  EXPECT_EQ(thrown.family, "");

  const Death assertion = only_death(replace_all(sample_log("assertion"), "python: ", "python3: "));
  EXPECT_THAT(assertion.event.message, HasSubstr("rows % 8 == 0"));
  EXPECT_EQ(assertion.location, "codec.cc:15");
}

TEST(Aborts, ACheckInAProgressBarThatIsPrintedTwiceIsOne) {
  const Death death = only_death(sample_log("failed-check"));
  EXPECT_EQ(death.count, 1);
  EXPECT_EQ(death.event.kind, Outcome::crash);
  EXPECT_EQ(death.event.message, "Check failed: rank == tiles.size() (2 vs. 3)");
  EXPECT_EQ(death.location, "layout.cc:88");
  EXPECT_THAT(functions_of(death.event.native_frames), Contains("tiling::Layout::Split()"));
}

TEST(Aborts, ACheckThatIsNotMarkedFatalCountsOnlyBeforeAnAbort) {
  const std::string check = "net/transport.cc:40: CHECK failed: CURLE_OK == code\n";
  EXPECT_THAT(read_log(check).deaths, IsEmpty());
  EXPECT_EQ(headline(only_event(check + "terminate called without an active exception\nAborted\n")),
            "SIGABRT: CHECK failed: CURLE_OK == code");
}

TEST(Aborts, EveryHeapMessageIsOfTheMemoryFamily) {
  for (const std::string line :
       {"free(): invalid pointer", "free(): double free detected in tcache 2", "malloc(): corrupted top size",
        "malloc(): unaligned tcache chunk detected", "corrupted size vs. prev_size",
        "corrupted double-linked list", "munmap_chunk(): invalid pointer", "realloc(): invalid next size",
        "malloc_consolidate(): invalid chunk size", "double free or corruption (!prev)",
        "tcache_thread_shutdown(): unaligned tcache chunk detected",
        "*** Error in `python': free(): invalid size: 0x0000000001c2e010 ***",
        "python: malloc.c:2379: sysmalloc: Assertion `(old_top == initial_top (av))' failed.",
        "Fatal glibc error: malloc assertion failure in sysmalloc: (old_size == 0)",
        "src/tcmalloc.cc:332] Attempt to free invalid pointer 0x55d0",
        "*** stack smashing detected ***: terminated"}) {
    const Event event = only_event(line);
    EXPECT_EQ(event.signal + " " + event.family, "SIGABRT memory") << line;
  }
}

TEST(Traces, GlogsAbortedAtNamesNoSignalAndItsSenderIsNoKill) {
  const Event event = only_event(sample_log("glog-trace"));
  EXPECT_EQ(event.kind, Outcome::crash);
  EXPECT_EQ(event.signal, "SIGSEGV");
  EXPECT_THAT(functions_of(event.native_frames),
              AllOf(Contains("graph::Walk()"), Each(testing::Not(HasSubstr("Handler")))));
}

TEST(Traces, ASignalFromAnotherProcessIsAKill) {
  const Death death = only_death(sample_log("pool-sigterm"));
  EXPECT_EQ(death.event.kind, Outcome::killed);
  EXPECT_EQ(death.sender, "7211");
  EXPECT_THAT(death.event.native_frames, IsEmpty());
  EXPECT_EQ(only_event("*** SIGABRT received by PID 5 (TID 5) on cpu 1 from PID 9; ***").kind,
            Outcome::killed);
  EXPECT_EQ(only_event("*** SIGABRT received by PID 5 (TID 5) on cpu 1 from PID 5; ***").kind,
            Outcome::crash);
}

TEST(Traces, GdbGivesTheSignalledThreadsStack) {
  const Event event = only_event(sample_log("gdb"));
  EXPECT_EQ(event.native_frames.at(0).function, "codec::decode_row<int>");
  EXPECT_EQ(event.native_frames.size(), 7U);
  EXPECT_EQ(event.threads.size(), 3U);
}

TEST(Traces, OnlyTheAccessOfASanitizersReportIsItsStack) {
  const Event event = only_event(sample_log("asan") + "Aborted (core dumped)\n");
  EXPECT_EQ(event.message, "AddressSanitizer: heap-buffer-overflow");
  EXPECT_EQ(event.family, "memory");
  EXPECT_THAT(functions_of(event.native_frames),
              ElementsAre("pop", "main", "__libc_start_call_main", "__libc_start_main_impl", "_start"));
}

TEST(Traces, ARustPanicIsAnErrorUnlessItAborts) {
  const Event panic = only_event(sample_log("rust-panic"));
  EXPECT_EQ(panic.kind, Outcome::error);
  EXPECT_EQ(panic.message, "the shard was closed before its last reader");
  EXPECT_THAT(functions_of(panic.native_frames), Contains("shard::pick"));
  const Event aborted = only_event(sample_log("rust-panic") + "Aborted (core dumped)\n");
  EXPECT_EQ(aborted.kind, Outcome::crash);
  EXPECT_EQ(aborted.message, panic.message);
}

TEST(Tracebacks, OnlyTheLastOfAChainCountsWithItsWholeMessage) {
  const LogReading log = read_log(sample_log("chained-error"));
  ASSERT_EQ(log.deaths.size(), 1U);
  const Event& event = log.deaths[0].event;
  EXPECT_EQ(headline(event),
            "ValueError: the checkpoint has no step; it holds [[1, 2], [3, 4]] and nothing else");
  EXPECT_THAT(functions_of(event.python_frames), ElementsAre("load", "<module>"));
  EXPECT_THAT(log.notes, has_note(Mark::noise, "already closed"));
}

TEST(Launchers, InterleavedRanksStayApartAndTheRestIsAftermath) {
  const LogReading log = read_log(sample_log("torchrun"));
  ASSERT_EQ(log.deaths.size(), 1U);
  EXPECT_EQ(log.deaths[0].count, 1);
  EXPECT_THAT(functions_of(log.deaths[0].event.python_frames), ElementsAre("attend", "<module>"));
  for (const char* text : {"ChildFailedError", "SIGTERM", "lost its peer"})
    EXPECT_THAT(log.notes, has_note(Mark::aftermath, text));
}

TEST(Launchers, MpisHandlerAndMpirunTellOfOneDeath) {
  const Event event = only_event(sample_log("mpi"));
  EXPECT_EQ(headline(event), "SIGFPE in grid::split (libgrid.so)");
  const Event with_dump = only_event(
      "Fatal Python error: Floating point exception\n\nCurrent thread 0x01 (most recent call first):\n"
      "  File \"a.py\", line 1 in solve\n" +
      sample_log("mpi"));
  EXPECT_EQ(with_dump.native_frames, event.native_frames);
  EXPECT_THAT(functions_of(with_dump.python_frames), ElementsAre("solve"));
}

TEST(Launchers, EachParentsLineNamesTheSignal) {
  const std::pair<const char*, const char*> lines[] = {
      {"Segmentation fault (core dumped)", "SIGSEGV"},
      {"[1]+  4242 Bus error               (core dumped) python a.py", "SIGBUS"},
      {"[1]    4242 illegal hardware instruction (core dumped)  python a.py", "SIGILL"},
      {"zsh: segmentation fault  python a.py", "SIGSEGV"},
      {"zsh: IOT instruction (core dumped)  python a.py", "SIGABRT"},
      {"fish: Job 1, 'python a.py' terminated by signal SIGSEGV (Address boundary error)", "SIGSEGV"},
      {"srun: error: node3: task 1: Floating point exception (core dumped)", "SIGFPE"},
      {"RuntimeError: DataLoader worker (pid 77) is killed by signal: Bus error. It is possible that",
       "SIGBUS"},
      {"ERROR: Unexpected segmentation fault encountered in worker.", "SIGSEGV"},
      {"torch.multiprocessing.spawn.ProcessExitedException: process 0 terminated with signal SIGABRT",
       "SIGABRT"},
      {"subprocess.CalledProcessError: Command '['a']' died with <Signals.SIGSEGV: 11>.", "SIGSEGV"},
      {"YOUR APPLICATION TERMINATED WITH THE EXIT STRING: Segmentation fault (signal 11)", "SIGSEGV"},
      {"[ 9120.442211] python[77]: segfault at 8 ip 00007f1c sp 00007ffc error 4 in libx.so[7f1c+2000]",
       "SIGSEGV"},
      {"Mar  4 09:15:02 n1 kernel: traps: python[77] trap invalid opcode ip:7f sp:7f error:0 in "
       "libx.so[7f+20]",
       "SIGILL"},
      {"Process finished with exit code 139 (interrupted by signal 11: SIGSEGV)", "SIGSEGV"},
  };
  for (const auto& [line, signal] : lines) {
    const Event event = only_event(line);
    EXPECT_EQ(event.kind, Outcome::crash) << line;
    EXPECT_EQ(event.signal, signal) << line;
  }
}

TEST(Launchers, KilledProvesMemoryOnlyWithEvidence) {
  EXPECT_EQ(only_event("Killed\n").kind, Outcome::killed);
  EXPECT_EQ(only_event("trainer_1 exited with code 137\n").kind, Outcome::killed);
  EXPECT_EQ(only_event(sample_log("slurm-oom")).kind, Outcome::oom);
  EXPECT_EQ(only_event("Killed\n[ 12.000001] Out of memory: Killed process 9 (python) total-vm:9kB\n").kind,
            Outcome::oom);
  EXPECT_EQ(only_event("torch.cuda.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB\n").kind,
            Outcome::oom);
}

TEST(Launchers, ARayWorkersDeathProvesNeitherMemoryNorACrash) {
  const std::string text =
      "(raylet) A worker died or was killed while executing a task. Potential causes: (1) SIGKILL by OOM "
      "killer. "
      "(3) The worker is crashed unexpectedly due to SIGSEGV or other unexpected errors.\n";
  const Death death = only_death(text);
  EXPECT_EQ(death.event.kind, Outcome::error);
  EXPECT_TRUE(death.vanished);
  EXPECT_EQ(only_event("(Actor pid=7) Fatal Python error: Bus error\n" + text).signal, "SIGBUS");
}

TEST(Launchers, RepeatsOfOneCrashAreCounted) {
  EXPECT_EQ(only_death(sample_log("heap-abort") + sample_log("heap-abort")).count, 2);
}

TEST(Prose, ASignalThatIsOnlyNamedIsNoEvent) {
  EXPECT_THAT(read_log("It gives a Segmentation fault (core dumped) now and then.\n"
                       "INFO installing a handler for SIGSEGV and SIGABRT\n"
                       "I get `Fatal Python error: Segmentation fault` or free(): invalid pointer.\n"
                       "Aborted!\nKilled 3 idle workers\nAborted transactions: 4\n"
                       "If it exits with exit code 139, that means a segmentation fault.\n"
                       "test_sigsegv PASSED\nE0304 09:15:02.1 7 op.cc:3] Check failed: retrying\n")
                  .deaths,
              IsEmpty());
}

TEST(Versions, AreReadFromReportsListsAndPaths) {
  EXPECT_THAT(read_log(sample_log("failed-check")).versions,
              ElementsAre(Pair("jax", "0.3.15"), Pair("jaxlib", "0.3.15"), Pair("python", "3.10.4")));
  EXPECT_THAT(
      read_log(
          "in /usr/lib/python3.9/os.py\nPython 3.9.18\nPyTorch version: 2.1.0+cu121\nMy_Pkg==1.2rc1\n"
          "numpy      1.26.4\nSuccessfully installed six-1.16.0 absl-py-2.1.0\nNCCL version 2.18.1+cuda12.1\n"
          "loss 0.25, lr==0.1 and version 2.0 of the data\n")
          .versions,
      ElementsAre(Pair("absl-py", "2.1.0"), Pair("my-pkg", "1.2rc1"), Pair("nccl", "2.18.1+cuda12.1"),
                  Pair("numpy", "1.26.4"), Pair("python", "3.9.18"), Pair("six", "1.16.0"),
                  Pair("torch", "2.1.0+cu121")));
}

}  // namespace
}  // namespace crashbisect::crash

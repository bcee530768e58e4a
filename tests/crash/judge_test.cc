#include "crash/judge.h"

#include <gmock/gmock.h>

#include <csignal>

#include "samples.h"

namespace crashbisect::crash {
namespace {

const std::string libc_path = "/lib/x86_64-linux-gnu/libc.so.6";

Observation traced_fault(int signal, std::vector<NativeFrame> frames, std::string errors = "") {
  return {.ending = Ending::signaled,
          .signal = signal,
          .errors = std::move(errors),
          .traced = true,
          .fault = Fault{.signal = signal},
          .threads = {{.id = "71", .faulting = true, .native_frames = std::move(frames)}}};
}

Observation exit_with(int code, std::string errors) {
  return {.exit_code = code, .errors = std::move(errors)};
}

std::string signature_at(std::vector<NativeFrame> frames, std::string errors = "") {
  return judge(traced_fault(SIGSEGV, std::move(frames), std::move(errors))).signature;
}

std::string dump_in(const std::string& heading, const std::string& function) {
  return heading + "\n\nCurrent thread 0x7f01 (most recent call first):\n  File \"/srv/a.py\", line 3 in " +
         function + "\n";
}

TEST(Judge, ExitZeroAndSurvivalPassWhateverIsOnlySaid) {
  for (const std::string& errors :
       {std::string(), std::string("handling SIGSEGV\nAborted\nSegmentation fault\n"),
        sample_log("pool-sigterm"), sample_log("chained-error")}) {
    const Event event = judge(exit_with(0, errors));
    EXPECT_EQ(event.kind, Outcome::pass) << errors;
    EXPECT_EQ(event.signature, "");
  }
  EXPECT_EQ(judge({.ending = Ending::survived}).kind, Outcome::pass);
}

TEST(Judge, TheTracersStackLeadsAndTheLogAddsMessageAndPythonStacks) {
  const Event event = judge(traced_fault(SIGABRT, {{libc_path, "abort"}, {"/x/libcodec.so", "close_twice"}},
                                         sample_log("heap-abort")));
  EXPECT_EQ(headline(event), "SIGABRT: double free or corruption (top)");
  EXPECT_EQ(event.module, "/x/libcodec.so");
  EXPECT_EQ(event.python_frames.at(0).function, "read_batch");
  ASSERT_EQ(event.threads.size(), 2U);
  EXPECT_EQ(event.threads[0].native_frames, event.native_frames);
  EXPECT_EQ(event.threads[0].python_frames, event.python_frames);
}

TEST(Judge, ADumpOfAnotherSignalIsNotBorrowed) {
  const Event event = judge(traced_fault(SIGFPE, {{"/x/libgrid.so", "split"}}, sample_log("heap-abort")));
  EXPECT_EQ(headline(event), "SIGFPE in split (libgrid.so)");
  EXPECT_TRUE(event.python_frames.empty());
}

TEST(Judge, ANativeThreadsFaultBlamesNoPythonFrame) {
  const Event event = judge(traced_fault(SIGSEGV, {{"/x/libcodec.so", "decode"}, {libc_path, "clone3"}},
                                         sample_log("native-thread")));
  EXPECT_EQ(event.faulting_thread, FaultingThread::native);
  EXPECT_TRUE(event.python_frames.empty());
}

TEST(Judge, AChildsFaultIsACrashHoweverTheParentEnds) {
  for (const Ending ending : {Ending::exited, Ending::timed_out, Ending::survived}) {
    const Event event =
        judge({.ending = ending, .traced = true, .fault = Fault{.signal = SIGSEGV, .in_child = true}});
    EXPECT_EQ(event.kind, Outcome::crash);
    EXPECT_EQ(event.signal, "SIGSEGV");
  }
}

TEST(Judge, AnAbortTakesTheCheckBeforeItForItsMessage) {
  const Event event =
      judge({.ending = Ending::signaled, .signal = SIGABRT, .errors = "a/b.cc:7: CHECK failed: ok\n"});
  EXPECT_EQ(event.message, "CHECK failed: ok");
}

TEST(Judge, AWatchdogsAbortKeepsItsMessage) {
  const std::string timeout = "Watchdog caught collective operation timeout";
  const std::string errors =
      timeout +
      "\nterminate called after throwing an instance of 'c10::DistBackendError'\n  what():  " + timeout +
      "\n";
  EXPECT_EQ(headline(judge(traced_fault(SIGABRT, {}, errors))), "SIGABRT: " + timeout);
}

TEST(Judge, UntracedTheLogShowsCrashesBehindAnExitCode) {
  EXPECT_EQ(judge(exit_with(139, sample_log("native-thread"))).signal, "SIGSEGV");
  EXPECT_EQ(judge(exit_with(139, "Segmentation fault\n")).kind, Outcome::crash);
  EXPECT_EQ(judge(exit_with(0, dump_in("Fatal Python error: Bus error", "load"))).kind, Outcome::crash);
  EXPECT_EQ(judge(exit_with(1, sample_log("torchrun"))).kind, Outcome::crash);
  EXPECT_EQ(judge(exit_with(1, sample_log("asan"))).family, "memory");
  EXPECT_EQ(judge(exit_with(139, "")).kind, Outcome::error);
}

TEST(Judge, TracedAQuotedDumpPassesButASanitizersReportCounts) {
  EXPECT_EQ(judge({.output = sample_log("heap-abort"), .traced = true}).kind, Outcome::pass);
  EXPECT_EQ(judge({.errors = sample_log("asan"), .traced = true}).kind, Outcome::crash);
}

TEST(Judge, AnInterpreterThatCannotStartIsAnError) {
  EXPECT_EQ(
      judge(exit_with(1, "Fatal Python error: init_fs_encoding: failed to get the Python codec\n")).kind,
      Outcome::error);
}

TEST(Judge, KillsAreOutOfMemoryOnlyWithEvidence) {
  EXPECT_EQ(judge({.ending = Ending::signaled, .signal = SIGKILL}).kind, Outcome::killed);
  EXPECT_EQ(judge({.ending = Ending::signaled, .signal = SIGTERM, .errors = sample_log("pool-sigterm")}).kind,
            Outcome::killed);
  EXPECT_EQ(judge(exit_with(137, "Killed\n")).kind, Outcome::killed);
  EXPECT_EQ(judge({.ending = Ending::signaled, .signal = SIGKILL, .oom_evidence = "oom_kill rose"}).kind,
            Outcome::oom);
  EXPECT_EQ(
      judge(exit_with(1, "Traceback (most recent call last):\n  File \"a\", line 1, in f\nMemoryError\n"))
          .kind,
      Outcome::oom);
}

TEST(Judge, AnErrorIsItsLastUncaughtException) {
  const std::string handled =
      "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nOSError: retrying\n";
  EXPECT_EQ(judge(exit_with(1, handled + sample_log("chained-error"))).exception, "ValueError");
  EXPECT_EQ(judge(exit_with(1, sample_log("pool-sigterm") + handled)).exception, "OSError");
  EXPECT_EQ(judge(exit_with(3, "")).message, "exit code 3");
}

TEST(Judge, AHangHasPythonStacksButNeitherOurSignalNorACulprit) {
  // The first is what the migration leaves of the abort with which an early release got its stacks.
  for (const char* heading : {"", "Timeout (0:00:05)!"}) {
    const Event event =
        judge({.ending = Ending::timed_out, .errors = dump_in(heading, "join") + dump_in(heading, "work")});
    EXPECT_EQ(event.kind, Outcome::hang);
    EXPECT_EQ(event.signal, "");
    EXPECT_EQ(event.family, "hang");
    EXPECT_TRUE(event.python_frames.empty());
    ASSERT_EQ(event.threads.size(), 2U);
    EXPECT_FALSE(event.threads[0].faulting);
    EXPECT_EQ(event.threads[0].python_frames.at(0).function, "join");
  }
}

TEST(Judge, AHangIsSignedTheSameWhetherItsPythonStacksAreValuesOrStoredText) {
  const Thread native{.id = "71", .native_frames = {{libc_path, "sem_wait"}}};
  const Thread python{
      .python_frames = {{"<frozen importlib._bootstrap>", 9, "_load"}, {"/w/a.py", 1, "<module>"}}};
  const Event stored = judge({.ending = Ending::timed_out,
                              .errors = "Timeout (0:00:05)!\nThread 0x00007f01 (most recent call first):\n"
                                        "  File \"<frozen importlib._bootstrap>\", line 9 in _load\n"
                                        "  File \"/w/a.py\", line 1 in <module>\n",
                              .threads = {native}});
  EXPECT_EQ(judge({.ending = Ending::timed_out, .threads = {native, python}}).signature, stored.signature);
  EXPECT_NE(judge({.ending = Ending::timed_out, .threads = {native}}).signature, stored.signature);
}

TEST(Judge, UntracedAPoolThatWaitsForItsDeadWorkerCrashed) {
  const std::string errors =
      dump_in("Fatal Python error: Segmentation fault", "work") + dump_in("Timeout (0:00:05)!", "map");
  EXPECT_EQ(headline(judge({.ending = Ending::timed_out, .errors = errors})), "SIGSEGV in work");
}

TEST(Judge, UntracedAProbeOfTheCpuHidesNeitherACrashNorAHang) {
  const std::string probe = dump_in("Fatal Python error: Illegal instruction", "probe");
  const std::string crash = dump_in("Fatal Python error: Segmentation fault", "work");
  for (const int code : {0, 1, 139})
    EXPECT_EQ(headline(judge(exit_with(code, probe + crash))), "SIGSEGV in work");
  EXPECT_TRUE(judge(exit_with(0, probe)).fault.value().in_child);
  const Event hang = judge({.ending = Ending::timed_out, .errors = probe});
  EXPECT_EQ(hang.kind, Outcome::hang);
  EXPECT_TRUE(hang.threads.empty());
}

TEST(Judge, TheMainProcessGetsItsOwnDumpAfterAChildDiedOfTheSameSignal) {
  const std::string heading = "Fatal Python error: Segmentation fault";
  const std::string errors = dump_in(heading, "child") + dump_in(heading, "job");
  EXPECT_EQ(headline(judge({.ending = Ending::signaled, .signal = SIGSEGV, .errors = errors})),
            "SIGSEGV in job");
}

TEST(Judge, AHangsHeadlineNamesAPackagesFunctionButItsMessageDoesNot) {
  const Event event =
      judge({.ending = Ending::timed_out,
             .threads = {
                 {.python_frames = {{"/lib/python3.9/threading.py", 1, "join"}, {"/w/a.py", 1, "<module>"}}},
                 {.python_frames = {{"/lib/python3.9/site-packages/saver/api.py", 1, "size"}}}}});
  EXPECT_EQ(headline(event), "hang: timed out in size (saver)");
  EXPECT_EQ(event.message, "timed out");
}

TEST(Signatures, HoldAcrossMachinesAndBuilds) {
  EXPECT_EQ(signature_at({{libc_path, "__strlen_evex", 0x10},
                          {"/a/_core.cpython-39-x86_64-linux-gnu.so",
                           "int ns::lts_20210324::read<int>(char*) const [clone .cold]", 0x20},
                          {"/a/_core.cpython-39-x86_64-linux-gnu.so", "dot_avx512_skx"}}),
            signature_at({{"/lib/libc-2.31.so", "", 0x99},
                          {"/b/_core.cpython-312-aarch64-linux-gnu.so",
                           "ns::lts_20230802::read<long>(char const*)", 0x77},
                          {"/b/_core.cpython-312-aarch64-linux-gnu.so", "dot_sse2.isra.0"}}));
  EXPECT_EQ(signature_at({{"/a/libopenblas64_p-r0-15028c96.3.21.so", "", 1}}),
            signature_at({{"/b/libopenblas64_p-r0-0cf96a72.3.23.dev.so", "", 2}}));
}

TEST(Signatures, TellPlacesApart) {
  EXPECT_NE(signature_at({{"/a/libx.so", "load"}}), signature_at({{"/a/libx.so", "save"}}));
  EXPECT_NE(signature_at({{"/a/libx.so", "copy"}, {"/a/libx.so", "load"}}),
            signature_at({{"/a/libx.so", "copy"}, {"/a/libx.so", "save"}}));
  EXPECT_NE(signature_at({{"/a/libx.so"}}), signature_at({{"/a/liby.so"}}));
  const std::string heading = "Fatal Python error: Segmentation fault";
  EXPECT_NE(signature_at({{"/a/libx.so"}}, dump_in(heading, "load")),
            signature_at({{"/a/libx.so"}}, dump_in(heading, "save")));
}

TEST(Signatures, IgnoreTheStackOfADamagedHeap) {
  EXPECT_EQ(signature_at({{libc_path, ""}, {libc_path, "malloc"}, {"/a/libx.so", "load"}}),
            signature_at({{libc_path, "free"}, {"/a/liby.so", "save"}}));
  const std::string message = "free(): invalid pointer\n";
  EXPECT_EQ(judge(traced_fault(SIGABRT, {{"/a/libx.so", "load"}}, message)).signature,
            judge({.ending = Ending::signaled, .signal = SIGABRT, .errors = message}).signature);
}

TEST(Signatures, OfAStackOverflowIgnoreWhereTheStackRanOut) {
  const auto overflow = [](const std::vector<std::string>& top) {
    Observation observation = traced_fault(SIGSEGV, {});
    observation.fault->stack_overflow = true;
    for (const std::string& name : top) observation.threads[0].native_frames.push_back({"/a/libx.so", name});
    for (int depth = 0; depth < 20; ++depth)
      observation.threads[0].native_frames.push_back({"/a/libx.so", depth % 2 == 0 ? "walk" : "visit"});
    return judge(observation).signature;
  };
  EXPECT_EQ(overflow({"alloc", "visit"}), overflow({}));
}

TEST(Signatures, OfMessagesIgnoreNumbersPathsAndValues) {
  const auto of = [](const std::string& line) { return judge(exit_with(134, line + "\n")).signature; };
  EXPECT_EQ(of("F0304 09:15:02.1 7 a/x.cc:88] Check failed: a == b (2 vs. 3) in fusion.12"),
            of("2024-01-02 03:04:05.6: F other/x.cc:91] Check failed: a == b (16 vs. 0x7f) in add"));
  EXPECT_NE(of("F0304 09:15:02.1 7 x.cc:88] Check failed: a == b"),
            of("F0304 09:15:02.1 7 x.cc:88] Check failed: a < b"));
  EXPECT_EQ(of("OSError: cannot open /tmp/a1/x.bin at 0x7f00, shape [1, 2]"),
            of("OSError: cannot open /var/tmp/b/y.bin at 0x55aa10, shape [3]"));
  EXPECT_NE(of("ImportError: No module named 'a'"), of("ImportError: No module named 'b'"));
  EXPECT_NE(of("TypeError: bad"), of("ValueError: bad"));
}

TEST(Signatures, OfOneDeadlockAreOneWhereverItsThreadsStop) {
  const auto hang = [](const std::string& wait, const std::string& function) {
    return judge({.ending = Ending::timed_out,
                  .errors = dump_in("Timeout (0:00:05)!", function),
                  .traced = true,
                  .threads = {{.native_frames = {{libc_path, wait},
                                                 {"/bin/python3.9", "_PyEval_EvalFrameDefault"}}}}})
        .signature;
  };
  EXPECT_EQ(hang("pthread_cond_timedwait", "size"), hang("sem_wait", "read"));
  EXPECT_NE(hang("sem_wait", "read"), hang("clock_nanosleep", "read"));
}

TEST(Signatures, OfHangsDifferByThePackageThatTheMainThreadWaitsFor) {
  const auto hang = [](const std::string& called, const std::string& inner) {
    const std::string site = "  File \"/env/lib/python3.9/site-packages/";
    return judge({.ending = Ending::timed_out,
                  .errors = "Timeout (0:00:05)!\nThread 0x00007f01 (most recent call first):\n" + site +
                            inner + "\", line 9 in wait\n" + site + called +
                            "\", line 5 in run\n  File \"/job/train.py\", line 2 in <module>\n"})
        .signature;
  };
  EXPECT_EQ(hang("saver/api.py", "saver/lock.py"), hang("saver/core.py", "numpy/fft.py"));
  EXPECT_NE(hang("saver/api.py", "numpy/fft.py"), hang("loader/api.py", "numpy/fft.py"));
}

TEST(Signatures, OfTwoDeadlocksInOnePackageDifferByTheCallsThatWait) {
  const auto thread = [](const std::string& call, const std::string& inner, const std::string& caller) {
    const std::string file = "/env/lib/python3.9/site-packages/saver/api.py";
    return Thread{.python_frames = {{file, 9, inner}, {file, 5, call}, {"/job/train.py", 2, caller}}};
  };
  const auto hang = [](const std::vector<Thread>& threads) {
    return judge({.ending = Ending::timed_out, .threads = threads}).signature;
  };
  EXPECT_NE(hang({thread("save", "wait", "<module>")}), hang({thread("load", "wait", "<module>")}));
  EXPECT_EQ(hang({thread("save", "wait", "work"), thread("size", "lock", "work")}),
            hang({thread("size", "wait", "work"), thread("save", "flush", "work")}));
  EXPECT_NE(hang({thread("save", "wait", "work"), thread("size", "lock", "work")}),
            hang({thread("save", "wait", "work"), thread("close", "lock", "work")}));
}

}  // namespace
}  // namespace crashbisect::crash

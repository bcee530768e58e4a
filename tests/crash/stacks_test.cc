#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>
#include <string>

#include "samples.h"

namespace crashbisect::crash {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Event sole_event(const std::string& text) {
  const LogReading log = read_log(text);
  EXPECT_EQ(log.deaths.size(), 1U) << text;
  return log.deaths.empty() ? Event() : log.deaths.front().event;
}

std::string stack_log(const std::string& name) {
  return read_file(TESTS_DIR "/crash/stacks/" + name + ".log");
}

TEST(Stacks, CoredumpctlsFirstStackFaultedAndFaulthandlersFramesGo) {
  const Event event = sole_event(stack_log("coredumpctl"));
  EXPECT_EQ(headline(event), "SIGSEGV in fold_rows (libfold.so.1)");
  EXPECT_EQ(event.native_frames.at(0).function, "fold_rows");
  EXPECT_EQ(event.threads.size(), 2U);
  EXPECT_EQ(read_log(stack_log("coredumpctl") + stack_log("coredumpctl")).deaths.at(0).count, 2);
}

TEST(Stacks, AListThatLostItsFirstStackBlamesNobody) {
  const std::string log = stack_log("coredumpctl");
  EXPECT_THAT(sole_event(log.substr(log.find("#4 "))).native_frames, IsEmpty());
}

TEST(Stacks, MacOsBlamesOnlyTheCrashedThread) {
  const std::string log = stack_log("macos");
  const Event event = sole_event(log);
  EXPECT_EQ(headline(event), "SIGSEGV in fold::rows (_fold.cpython-312-darwin.so)");
  EXPECT_EQ(event.fault.value_or(Fault()).address, 0x20U);
  EXPECT_THAT(sole_event(log.substr(0, log.find("Thread 1 Crashed"))).native_frames, IsEmpty());
}

TEST(Stacks, TheJvmsAbortAfterItsReportIsTheSameDeath) {
  const Event event = sole_event(stack_log("jvm") + "Aborted (core dumped)\n");
  EXPECT_EQ(event.signal, "SIGSEGV");
  EXPECT_THAT(functions_of(event.native_frames), ElementsAre("Unsafe_PutInt"));
}

TEST(Stacks, GosRuntimeOnlyReportsTheFault) {
  const Event event = sole_event(stack_log("go"));
  EXPECT_EQ(event.signal, "SIGSEGV");
  EXPECT_THAT(functions_of(event.native_frames), ElementsAre("main._Cfunc_fold_rows", "main.main"));
}

TEST(Stacks, PySpysDumpIsAHangInWhichNoThreadIsBlamed) {
  const Event event = sole_event(stack_log("py-spy"));
  EXPECT_EQ(event.kind, Outcome::hang);
  EXPECT_THAT(event.python_frames, IsEmpty());
  ASSERT_EQ(event.threads.size(), 2U);
  EXPECT_THAT(functions_of(event.threads[0].python_frames),
              ElementsAre("Condition.wait", "Event.wait", "drain", "<module>"));
}

TEST(Stacks, PaddlesStackIsTurnedInnermostFirstAndIsNoCrashAlone) {
  const std::string stack =
      "C++ Traceback (most recent call last):\n------\n0   paddle::Run()\n1   phi::Fold(int)\n"
      "2   paddle::framework::SignalHandle(char const*, int)\n\n------\nError Message Summary:\n------\n";
  const Event event =
      sole_event(stack +
                 "FatalError: `Process abort signal` is detected by the operating system.\n"
                 "  [SignalInfo: *** SIGABRT (@0x3e8) received by PID 7 (TID 0x7f) from PID 7 ***]\n");
  EXPECT_EQ(event.signal, "SIGABRT");
  EXPECT_THAT(functions_of(event.native_frames), ElementsAre("phi::Fold(int)", "paddle::Run()"));
  EXPECT_EQ(sole_event(stack + "InvalidArgumentError: bad shape\n").kind, Outcome::error);
}

TEST(Stacks, AHandlersNamelessFramesAreNeverBlamed) {
  const std::string libc = "/lib/libc.so.6(+0x42520)[0x7f10]\n",
                    own = "/x/libfold.so(fold_rows+0x1b)[0x7f20]\n";
  const std::string handler = "/x/libhost.so(+0x17)[0x7f30]\n";
  for (const std::string& log : {
           "*** Received signal 11 ***\n" + handler + libc + own + libc + "Aborted (core dumped)\n",
           "*** Received signal 11 ***\n" + own + libc + libc,
           "Error: signal 11:\n" + handler + "linux-vdso.so.1(+0x790)[0xff10]\n" + own + libc + handler,
           "Segmentation fault: 11\nStack trace:\n  [bt] (0) " + handler + "  [bt] (1) " + libc +
               "  [bt] (2) " + own,
           std::string("Signal (11) received.\n 0# 0x0055 in server\n 1# 0x007F in /lib/libc.so.6\n 2# "
                       "fold_rows in /x/libfold.so\n"),
           "[n1:70   :0:70] Caught signal 11 (Segmentation fault: address not mapped)\n==== backtrace (tid:  "
           "   70) ====\n 0  " +
               handler + " 1  " + libc + " 2  " + own,
       }) {
    EXPECT_EQ(headline(sole_event(log)), "SIGSEGV in fold_rows (libfold.so)") << log;
  }
}

TEST(Stacks, ABacktraceAloneIsACrashOnlyInAbortOrAHandler) {
  const std::string own = "#2  0x7f20 in fold_rows () from /x/libfold.so\n";
  EXPECT_EQ(
      headline(sole_event(
          "#0  0x7f10 in raise () from /lib/libc.so.6\n#1  0x7f11 in abort () from /lib/libc.so.6\n" + own)),
      "SIGABRT in fold_rows (libfold.so)");
  EXPECT_EQ(
      headline(sole_event("#0  0x7f10 in on_fault (sig=7) at a.c:3\n#1  <signal handler called>\n" + own)),
      "SIGBUS in fold_rows (libfold.so)");
  const std::string waiting = "#0  0x7f10 in poll () from /lib/libc.so.6\n" + own;
  EXPECT_THAT(read_log(waiting).deaths, IsEmpty());
  EXPECT_THAT(sole_event(waiting + "Segmentation fault (core dumped)\n").native_frames, IsEmpty());
}

TEST(Stacks, LldbAndValgrindGiveTheirFrames) {
  const std::string stop =
      "* thread #2, stop reason = EXC_BAD_ACCESS (code=1, address=0x8)\n  * frame #0: 0x01 "
      "libfold.dylib`fold_rows + 12\n";
  EXPECT_THAT(
      functions_of(sole_event(stop + "(lldb) bt\n" + stop + "    frame #1: 0x02 Python`main at a.c:3\n")
                       .native_frames),
      ElementsAre("fold_rows", "main"));
  EXPECT_EQ(headline(sole_event("==7== Process terminating with default action of signal 11 (SIGSEGV)\n"
                                "==7==    at 0x48A: fold_rows (in /x/libfold.so)\n")),
            "SIGSEGV in fold_rows (libfold.so)");
}

TEST(Stacks, GdbsLineAtTheStopIsTheInnermostFrameAndIsNotCountedTwice) {
  const std::string stop = "Program received signal SIGSEGV, Segmentation fault.\n",
                    frame = "0x7f20 in fold_rows () from /x/libfold.so";
  EXPECT_EQ(headline(sole_event("`" + stop + frame + "`\n")), "SIGSEGV in fold_rows (libfold.so)");
  EXPECT_THAT(functions_of(
                  sole_event(stop + frame + "\n(gdb) bt\n#0  " + frame + "\n#1  0x7f30 in main () at a.c:3\n")
                      .native_frames),
              ElementsAre("fold_rows", "main"));
}

TEST(Stacks, NoPartOfAStackIsTakenForWrappedLines) {
  for (const char* name : {"coredumpctl", "macos", "jvm", "go", "py-spy"}) {
    std::string text;
    for (const std::string& line : split_lines(stack_log(name))) {
      text += std::string(trim(line)) + "\n";
      const LogReading pasted = read_log(text), exact = read_log(text, LogOrigin::captured);
      ASSERT_EQ(pasted.deaths.size(), exact.deaths.size()) << text;
      if (exact.deaths.empty()) continue;
      EXPECT_EQ(pasted.deaths[0].event.threads, exact.deaths[0].event.threads) << text;
    }
  }
}

TEST(Stacks, AbslsNilIsAnAddress) {
  const Event event = sole_event(
      "*** SIGSEGV (@(nil)) received by PID 5 (TID 6) on cpu 1; stack trace: ***\n"
      "PC: @ (nil)  (unknown)  (unknown)\n    @ 0x7f20  96  fold::Rows()\n");
  EXPECT_THAT(functions_of(event.native_frames), ElementsAre("", "fold::Rows()"));
}

TEST(Stacks, WindowsFaulthandlerIsReadButNotItsHandledExceptions) {
  const std::string stack =
      "\n\nCurrent thread 0x00004e88 (most recent call first):\n  File "
      "\"C:\\env\\Lib\\site-packages\\fold\\io.py\", line 8 in load\n";
  EXPECT_EQ(headline(sole_event("Windows fatal exception: access violation" + stack)), "SIGSEGV in load");
  EXPECT_THAT(read_log("Windows fatal exception: code 0x8001010d" + stack).deaths, IsEmpty());
}

TEST(Stacks, APanicThatPythonGotKeepsItsLocation) {
  const LogReading log =
      read_log("thread 'a' panicked at src/fold.rs:21:3:\nno rows\npyo3_runtime.PanicException: no rows\n");
  ASSERT_EQ(log.deaths.size(), 1U);
  EXPECT_EQ(log.deaths[0].location, "fold.rs:21");
}

TEST(Stacks, WhatCiAndSyslogPutBeforeEachLineChangesNoReading) {
  for (const std::string& text :
       {sample_log("uncaught-exception"), stack_log("coredumpctl"), stack_log("macos"), stack_log("jvm"),
        stack_log("go"), stack_log("py-spy")}) {
    const Event whole = sole_event(text);
    int number = 209;
    for (const std::string& damaged : {
             with_each_line(text,
                            [&](const std::string& line) { return std::to_string(++number) + " " + line; }),
             with_each_line(text,
                            [](const std::string& line) {
                              return "test (3.12)\tRun it\t2025-03-04T09:15:02.1180443Z " + line;
                            }),
             with_each_line(text, [](const std::string& line) { return "#12 3.456 " + line; }),
             with_each_line(text,
                            [](const std::string& line) { return "Mar  4 09:15:02 n1 job[7]: " + line; }),
             with_each_line(text, [](const std::string& line) { return "> " + line + "\r"; }),
         }) {
      const Event event = sole_event(damaged);
      EXPECT_EQ(event.signature, whole.signature) << damaged;
      EXPECT_EQ(event.threads, whole.threads) << damaged;
    }
  }
  const std::string log = stack_log("coredumpctl");
  EXPECT_EQ(sole_event(replace_all(with_each_line(
                                       log, [](const std::string& line) { return std::string(trim(line)); }),
                                   "\n", "#012"))
                .signature,
            sole_event(log).signature);
}

}  // namespace
}  // namespace crashbisect::crash

#include <csignal>
#include <fstream>

#include "trial/machine.h"
#include "trials.h"

namespace crashbisect::trial {
namespace {

const std::string faulting_function = "engine::Tensor::write(long)";

std::vector<std::string> functions_of(const Thread& thread) {
  std::vector<std::string> functions;
  for (const NativeFrame& frame : thread.native_frames) functions.push_back(frame.function);
  return functions;
}

// The crash of the scenarios that end in wild_write.
void expect_wild_write(const Observation& seen) {
  ASSERT_TRUE(seen.fault) << seen.reason;
  EXPECT_EQ(seen.fault->signal, SIGSEGV);
  EXPECT_EQ(seen.fault->code, "SEGV_MAPERR");
  EXPECT_EQ(seen.fault->address, 0x18U);
  EXPECT_EQ(seen.fault->sender, "kernel");
  EXPECT_FALSE(seen.fault->stack_overflow);
  EXPECT_TRUE(seen.threads.at(0).faulting);
  EXPECT_EQ(functions_of(seen.threads.at(0)).at(0), faulting_function);
  EXPECT_EQ(functions_of(seen.threads.at(0)).at(1), "wild_write");
}

TEST(Tracer, CanTraceHere) { EXPECT_EQ(tracing_obstacle(), std::nullopt); }

TEST(Tracer, KeepsTheFaultWithModuleOffsetAndBuildId) {
  const Observation seen = observe(crasher_trial({"wild_write"}));
  EXPECT_EQ(seen.ending, Ending::signaled);
  EXPECT_EQ(seen.signal, SIGSEGV);
  EXPECT_TRUE(seen.traced);
  ASSERT_NO_FATAL_FAILURE(expect_wild_write(seen));
  EXPECT_FALSE(seen.fault->in_child);
  EXPECT_EQ(seen.fault->process, "trial_crasher");
  const NativeFrame& top = seen.threads[0].native_frames[0];
  EXPECT_EQ(top.module, fs::canonical(TRIAL_CRASHER));
  EXPECT_THAT(top.build_id, testing::MatchesRegex("[0-9a-f]{16,}"));
  EXPECT_THAT(seen.libraries, Contains(HasSubstr("/libc.so")));
  // Addresses differ from one process to the next; offsets don't.
  EXPECT_EQ(observe(crasher_trial({"wild_write"})).threads.at(0).native_frames,
            seen.threads[0].native_frames);
}

TEST(Tracer, AWorkerRemembersNamesOnlyWhileTheirFileIsUnchanged) {
  const TempDir folder;
  const fs::path program = folder.path() / "crasher";
  fs::copy_file(TRIAL_CRASHER, program);
  const auto executor = local_executor();
  const auto crash = [&] { return observe(command_trial({program, "wild_write"}), *executor).threads.at(0); };
  const Thread first = crash();
  EXPECT_EQ(functions_of(first).at(1), "wild_write");
  EXPECT_EQ(crash().native_frames, first.native_frames);

  // The last occurrence is the symbol's name. The file keeps its size and its inode.
  std::string content = read_file(program);
  content.replace(content.rfind("wild_write"), 4, "tame");
  std::ofstream(program, std::ios::binary) << content;
  EXPECT_EQ(functions_of(crash()).at(1), "tame_write");
}

TEST(Tracer, PutsAFaultingNativeThreadBeforeTheBystanders) {
  const Observation seen = observe(crasher_trial({"native_thread"}));
  ASSERT_NO_FATAL_FAILURE(expect_wild_write(seen));
  ASSERT_EQ(seen.threads.size(), 3U);
  EXPECT_EQ(seen.threads[0].name, "saver");
  EXPECT_EQ(seen.fault->process, "trial_crasher");
  for (const Thread& other : {seen.threads[1], seen.threads[2]}) {
    EXPECT_FALSE(other.faulting);
    EXPECT_THAT(functions_of(other), Contains("bystander_body"));
  }
}

TEST(Tracer, UnwindsAfterTheMainThreadHasLeft) {
  expect_wild_write(observe(crasher_trial({"after_main_thread"})));
}

TEST(Tracer, ACrashInAForkedOrSpawnedChildCountsAlthoughTheParentPasses) {
  for (const Launch& request :
       {crasher_trial({"forked_child"}), shell_trial(shell_quote(TRIAL_CRASHER) + " wild_write; exit 0")}) {
    const Observation seen = observe(request);
    EXPECT_EQ(seen.ending, Ending::exited);
    EXPECT_EQ(seen.exit_code, 0);
    ASSERT_NO_FATAL_FAILURE(expect_wild_write(seen));
    EXPECT_TRUE(seen.fault->in_child);
  }
}

TEST(Tracer, ATerminatedChildIsNoCrash) {
  const Observation seen = observe(crasher_trial({"terminated_child"}));
  EXPECT_EQ(seen.ending, Ending::exited);
  EXPECT_FALSE(seen.fault);
}

TEST(Tracer, NamesTheSenderOfASignal) {
  const Fault fault = observe(crasher_trial({"aborted_child"})).fault.value();
  EXPECT_EQ(fault.sender, "parent");
  EXPECT_EQ(fault.code, "SI_USER");
  EXPECT_EQ(fault.address, std::nullopt);
}

TEST(Tracer, KnowsAStackOverflowAndBoundsItsFrames) {
  // In the second, the kernel finds no room for the handler.
  for (Launch request :
       {crasher_trial({"overflow"}), crasher_trial({"handled_fatally", "raise", "overflow"})}) {
    request.limits["stack"] = "512K";
    const Observation seen = observe(request);
    EXPECT_TRUE(seen.fault.value().stack_overflow);
    EXPECT_EQ(functions_of(seen.threads.at(0)), std::vector<std::string>(128, "recurse"));
  }
}

TEST(Tracer, FindsWhoCalledThroughNull) {
  const Observation seen = observe(crasher_trial({"call_null"}));
  EXPECT_EQ(seen.fault.value().address, 0U);
  const std::vector<std::string> functions = functions_of(seen.threads.at(0));
  EXPECT_EQ(seen.threads[0].native_frames.at(0), NativeFrame{});
  EXPECT_EQ(functions.at(1), "call_at");
  EXPECT_EQ(functions.at(2), "call_null");
}

TEST(Tracer, AnAbortUnderAHandlerShowsItsCallerAndNotTheHandler) {
  const Observation seen = observe(crasher_trial({"absl_abort"}));
  EXPECT_EQ(seen.signal, SIGABRT);
  EXPECT_EQ(seen.fault.value().sender, "self");
  EXPECT_THAT(seen.errors, HasSubstr("signal received"));
  EXPECT_THAT(functions_of(seen.threads.at(0)), testing::IsSupersetOf({"abort", "failed_check"}));
  EXPECT_THAT(functions_of(seen.threads.at(0)), Not(Contains("report_and_raise")));
}

TEST(Tracer, HoweverAHandlerEndsTheProcessTheCrashIsTheFirstFault) {
  for (const std::string ending : {"raise", "raise-at-once", "abort", "exit"}) {
    SCOPED_TRACE(ending);
    expect_wild_write(observe(crasher_trial({"handled_fatally", ending, "write"})));
    for (const auto& [callee, address] : {std::pair("null", 0U), std::pair("dangling", 0x4000U)}) {
      const Observation wild_call = observe(crasher_trial({"handled_fatally", ending, callee}));
      EXPECT_EQ(wild_call.fault.value().address, address);
      EXPECT_EQ(functions_of(wild_call.threads.at(0)).at(1), "call_at");
    }
  }
}

TEST(Tracer, HandledFaultsAreNoCrash) {
  for (const auto& [scenario, exit_code] : {std::pair("routine_faults", 0), std::pair("routine_then_exit", 3),
                                            std::pair("exit_beside_handler", 0)}) {
    const Observation seen = observe(crasher_trial({scenario, "1000"}));
    EXPECT_EQ(seen.ending, Ending::exited);
    EXPECT_EQ(seen.exit_code, exit_code);
    EXPECT_FALSE(seen.fault) << scenario;
    EXPECT_THAT(seen.threads, IsEmpty());
  }
}

TEST(Tracer, AnEarlierHandledFaultIsNotTheLaterCrash) {
  for (const std::string handled : {"1", "200"}) {
    const Observation aborted = observe(crasher_trial({"routine_then_abort", handled}));
    EXPECT_EQ(aborted.fault.value().signal, SIGABRT);
    EXPECT_THAT(functions_of(aborted.threads.at(0)), Contains("failed_check"));
    expect_wild_write(observe(crasher_trial({"routine_then_fault", handled})));
  }
}

TEST(Tracer, AThreadThatFallsDuringAnothersHandlerIsAftermath) {
  expect_wild_write(observe(crasher_trial({"second_thread_falls"})));
}

TEST(Tracer, ThreadsThatFallTogetherLeaveAWholeStack) {
  // Which of them kills the process, and when, differs from round to round.
  const auto executor = local_executor();
  for (int round = 0; round < 50; ++round)
    expect_wild_write(observe(crasher_trial({"all_threads_fall"}), *executor));
}

TEST(Tracer, APythonCrashHasBothKindsOfStack) {
  const Observation seen = observe(python_trial("import ctypes\ndef load(): ctypes.string_at(8, 1)\nload()"));
  EXPECT_EQ(seen.signal, SIGSEGV);
  EXPECT_EQ(seen.fault.value().address, 8U);
  EXPECT_THAT(functions_of(seen.threads.at(0)), Contains("ffi_call"));
  EXPECT_THAT(functions_of(seen.threads.at(0)), Not(Contains("raise")));
  EXPECT_THAT(seen.errors, HasSubstr("line 2 in load"));
}

TEST(Tracer, AnAbortIsNotConfusedWithFaulthandlersRaiseOfIt) {
  const std::string code = "import faulthandler, os\n%\nos.abort()";
  const Observation bare = observe(python_trial(replace_all(code, "%", "faulthandler.disable()")));
  const Observation handled = observe(python_trial(replace_all(code, "%", "")));
  EXPECT_THAT(handled.errors, HasSubstr("Fatal Python error: Aborted"));
  EXPECT_EQ(handled.threads.at(0).native_frames, bare.threads.at(0).native_frames);
}

TEST(Tracer, SeesACrashAtInterpreterExitThatPrintsNothing) {
  const Observation seen =
      observe(python_trial("import ctypes\nctypes.pythonapi.Py_AtExit(ctypes.c_void_p(8))"));
  EXPECT_EQ(seen.errors, "");
  EXPECT_EQ(seen.fault.value().address, 8U);
  EXPECT_THAT(functions_of(seen.threads.at(0)), Contains("Py_RunMain"));
}

TEST(Tracer, APoolsEndIsNoCrash) {
  const Observation seen =
      observe(python_trial("import multiprocessing as m\nwith m.Pool(2) as p: p.map(abs, [1])"));
  EXPECT_EQ(seen.ending, Ending::exited);
  EXPECT_EQ(seen.exit_code, 0) << seen.errors;
  EXPECT_FALSE(seen.fault);
}

TEST(Tracer, AStoppedProcessStaysStoppedUntilItIsContinued) {
  const Observation seen = observe(shell_trial(R"(sh -c 'kill -STOP $$; echo second' &
      until grep -qi '^State:.*stop' /proc/$!/status; do sleep 0.01; done; sleep 0.1; echo first
      while kill -CONT $! 2>/dev/null; do sleep 0.01; done)"));
  EXPECT_EQ(seen.output, "first\nsecond\n");
}

TEST(Hang, ADeadlockShowsAllProcessesAndNoSignal) {
  const Observation seen = observe_hang(crasher_trial({"deadlock"}));
  EXPECT_EQ(seen.ending, Ending::stalled);
  EXPECT_EQ(seen.signal, 0);
  EXPECT_FALSE(seen.fault);
  ASSERT_EQ(seen.threads.size(), 3U);
  EXPECT_THAT(functions_of(seen.threads[0]), testing::IsSupersetOf({"take_both_locks", "main"}));
  EXPECT_THAT(functions_of(seen.threads[1]), Contains("take_both_locks"));
  EXPECT_THAT(functions_of(seen.threads[2]), Contains("wait_forever"));
  EXPECT_FALSE(seen.threads[0].faulting);
}

TEST(Hang, PythonsStacksComeFromEveryProcessTracedOrNot) {
  const ScopedVariable without_py_spy("CRASHBISECT_PY_SPY", "none");
  Launch request = python_trial(R"(import os, time
def parent_waits(): os.wait()
def child_sleeps(): os.write(2, b"ready"); time.sleep(600)
parent_waits() if os.fork() else child_sleeps())");
  for (const bool trace : {true, false}) {
    request.trace = trace;
    const Observation seen = observe_hang(request);
    EXPECT_EQ(seen.ending, Ending::stalled);
    EXPECT_FALSE(seen.fault);
    ASSERT_EQ(seen.threads.size(), trace ? 4U : 2U);
    EXPECT_EQ(seen.threads.end()[-2].python_frames.at(0).function, "parent_waits");
    EXPECT_EQ(seen.threads.back().python_frames.at(0).function, "child_sleeps");
    EXPECT_THAT(seen.threads, testing::Each(testing::Field(&Thread::faulting, false)));
    EXPECT_EQ(seen.errors, "ready");
  }
}

TEST(Hang, AChildsCrashIsKeptWhenItsParentThenHangs) {
  const Observation seen = observe_hang(
      shell_trial(shell_quote(TRIAL_CRASHER) + " wild_write & wait; echo ready >&2; exec sleep 600"));
  EXPECT_EQ(seen.ending, Ending::stalled);
  expect_wild_write(seen);
}

TEST(Untraced, ACrashStillHasItsSignal) {
  Launch request = crasher_trial({"wild_write"});
  request.trace = false;
  const Observation seen = observe(request);
  EXPECT_EQ(seen.signal, SIGSEGV);
  EXPECT_FALSE(seen.traced);
  EXPECT_FALSE(seen.fault);
  EXPECT_EQ(seen.reason, "");
}

TEST(Untraced, IsTheFallbackWherePtraceIsDenied) {
  const TempDir folder;
  // The leak checker needs ptrace too.
  const fs::path worker = write_program(
      folder.path() / "worker", "ASAN_OPTIONS=detect_leaks=0 exec " +
                                    shell_join({TRIAL_CRASHER, "deny_ptrace", TRIAL_WORKER, "worker"}));
  const Observation seen =
      observe(crasher_trial({"wild_write"}), *make_local_executor({.worker_program = worker}));
  EXPECT_EQ(seen.ending, Ending::signaled);
  EXPECT_EQ(seen.signal, SIGSEGV);
  EXPECT_FALSE(seen.traced);
  EXPECT_THAT(seen.reason, HasSubstr("ptrace is denied"));
}

TEST(LaterCrash, ReplacesAProbeOrTheCrashOfAnEarlierProcess) {
  const std::string job = shell_quote(TRIAL_CRASHER) + " wild_write";
  for (const auto& [script, earlier] :
       std::map<std::string, int>{{"sh -c 'kill -ILL $$'; exec " + job, SIGILL},
                                  {"sh -c 'kill -BUS $$'; " + job + "; exit 0", SIGBUS}}) {
    const Observation seen = observe(shell_trial(script));
    ASSERT_NO_FATAL_FAILURE(expect_wild_write(seen));
    ASSERT_EQ(seen.earlier_faults.size(), 1U);
    EXPECT_EQ(seen.earlier_faults[0].signal, earlier);
  }
}

TEST(LaterCrash, OfASiblingOrOfAWrapperThatPassesTheSignalOnIsAConsequence) {
  const std::string job = shell_quote(TRIAL_CRASHER) + " wild_write";
  for (const std::string& script : {job + "; kill -SEGV $$", "sleep 600 & " + job + "; kill -BUS $!; wait"}) {
    const Observation seen = observe(shell_trial(script));
    ASSERT_NO_FATAL_FAILURE(expect_wild_write(seen));
    EXPECT_THAT(seen.earlier_faults, IsEmpty());
  }
}

TEST(Hang, AfterAProbeOfTheCpuIsAHang) {
  const Observation seen =
      observe_hang(shell_trial("exec 3>&2 2>&-; sh -c 'kill -ILL $$'; echo ready >&3; exec sleep 600"));
  EXPECT_FALSE(seen.fault);
  EXPECT_EQ(seen.earlier_faults.size(), 1U);
  EXPECT_THAT(seen.threads, Not(IsEmpty()));
}

}  // namespace
}  // namespace crashbisect::trial

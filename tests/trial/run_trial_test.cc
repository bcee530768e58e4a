#include <unistd.h>

#include <csignal>
#include <ctime>
#include <set>

#include "trial/worker/resources.h"
#include "trials.h"

namespace crashbisect::trial {
namespace {

TEST(Trial, KeepsBothStreamsAndTheExitCode) {
  const Observation seen = observe(shell_trial("echo out; echo err >&2; exit 11"));
  EXPECT_EQ(seen.ending, Ending::exited);
  EXPECT_EQ(seen.exit_code, 11);
  EXPECT_EQ(seen.signal, 0);
  EXPECT_EQ(seen.output, "out\n");
  EXPECT_EQ(seen.errors, "err\n");
  EXPECT_NE(seen.node, "");
}

TEST(Trial, ArgumentsAndVariablesArriveAsTheyAre) {
  EXPECT_EQ(observe(command_trial({"printf", "[%s]", "", "a b", "\"q\"", "$HOME", "é\n"})).output,
            "[][a b][\"q\"][$HOME][é\n]");
  EXPECT_EQ(observe(command_trial({"env"})).output, "PATH=/usr/bin:/bin\n");
}

TEST(Trial, StartsWithNothingOfTheWorkers) {
  EXPECT_EQ(observe(shell_trial("cat; ls /proc/$$/fd")).output, "0\n1\n2\n");
  EXPECT_THAT(observe(command_trial({"cat", "/proc/self/status"})).output,
              HasSubstr("SigBlk:\t0000000000000000"));
  EXPECT_EQ(observe(shell_trial("kill -PIPE $$")).signal, SIGPIPE);
}

TEST(Trial, LeavesNoCoreAndIsTheFirstToGoWhenMemoryRunsOut) {
  EXPECT_EQ(observe(shell_trial("ulimit -H -c; cat /proc/self/oom_score_adj")).output, "0\n1000\n");
}

TEST(Trial, ABareSigkillIsNoEvidenceOfMemoryRunningOut) {
  const Observation seen = observe(shell_trial("kill -KILL $$"));
  EXPECT_EQ(seen.signal, SIGKILL);
  EXPECT_EQ(seen.oom_evidence, "");
  EXPECT_FALSE(seen.fault);
}

TEST(Trial, AMissingProgramOrFolderIsOurFailureAndNoVerdict) {
  const Observation no_program = observe(command_trial({"/nonexistent/python"}));
  EXPECT_EQ(no_program.ending, Ending::failed);
  EXPECT_THAT(no_program.reason, HasSubstr("/nonexistent/python"));
  Launch request = command_trial({"true"});
  request.cwd = "/nonexistent/checkout";
  EXPECT_THAT(observe(request).reason, HasSubstr("/nonexistent/checkout"));
}

TEST(TrialFolders, AreEmptyPrivateAndRemovedWhateverTheTrialDid) {
  const TempDir temporary;
  const ScopedVariable tmpdir("TMPDIR", temporary.path());
  Launch request = shell_trial(
      R"(for d in "$PWD" "$HOME" "$TMPDIR"; do echo "$d"; ls -A "$d"; mkdir -p "$d/a/b"; chmod 0 "$d/a"; done)");
  request.private_home = true;
  const auto executor = local_executor();
  const std::vector<std::string> folders = split_lines(observe(request, *executor).output);
  EXPECT_EQ(std::set(folders.begin(), folders.end()).size(), 3U);
  EXPECT_THAT(folders, testing::Each(StartsWith(temporary.path())));
  EXPECT_TRUE(fs::is_empty(temporary.path()));
}

TEST(TrialFolders, FilesAreCopiesAndInputsAreLinks) {
  const TempDir source;
  write_file(source.path() / "vocab.txt", "words\n");
  write_file(source.path() / "tree/deep/leaf", "leaf\n");
  write_file(source.path() / "corpus/text", "text\n");
  Launch request = shell_trial("cat a/v tree/deep/leaf corpus/text; test -L corpus && echo spoilt > a/v");
  request.files = {{"a/v", source.path() / "vocab.txt"}, {"tree", source.path() / "tree"}};
  request.inputs = {source.path() / "corpus/"};
  const Observation seen = observe(request);
  EXPECT_EQ(seen.output, "words\nleaf\ntext\n");
  EXPECT_EQ(seen.exit_code, 0);
  EXPECT_EQ(read_file(source.path() / "vocab.txt"), "words\n");
  EXPECT_TRUE(fs::exists(source.path() / "corpus/text"));

  request.files = {{"../escape", source.path() / "vocab.txt"}};
  EXPECT_THAT(observe(request).reason, HasSubstr("leads out of"));
  request.files = {{"gone", source.path() / "gone"}};
  EXPECT_EQ(observe(request).ending, Ending::failed);
}

TEST(TrialFolders, WrittenFilesReplaceCopiesAndStayInside) {
  const TempDir source;
  write_file(source.path() / "tree/run", "#!/bin/sh\necho old\n");
  fs::permissions(source.path() / "tree/run", fs::perms::owner_all);
  Launch request = shell_trial("tree/run; cat new/file");
  request.files = {{"tree", source.path() / "tree"}};
  request.written_files = {{"tree/run", "#!/bin/sh\necho replaced\n"}, {"new/file", "added\n"}};
  EXPECT_EQ(observe(request).output, "replaced\nadded\n");
  request.written_files = {{"../escape", ""}};
  EXPECT_THAT(observe(request).reason, HasSubstr("leads out of"));
}

TEST(TrialStart, IsRecordedInSecondsSince1970) {
  const auto before = static_cast<double>(std::time(nullptr));
  const Observation seen = observe(command_trial({"true"}));
  EXPECT_GE(seen.started, before);
  EXPECT_LE(seen.started, static_cast<double>(std::time(nullptr) + 2));
}

TEST(TrialMarks, HaveOneValueInArgumentsVariablesAndReset) {
  const TempDir checkout;
  const std::string marks = std::string(trial_dir_mark) + ":" + std::string(port_mark);
  Launch request =
      command_trial({"sh", "-c", R"(echo "$0"; echo "$PLACE"; cat seen; test -d "${0%:*}")", marks});
  request.cwd = checkout.path();
  request.variables["PLACE"] = marks;
  request.reset = {"sh", "-c", R"(echo "$0" > seen)", marks};
  const Observation seen = observe(request);
  EXPECT_EQ(seen.exit_code, 0);
  const std::string first = split_lines(seen.output).at(0);
  EXPECT_THAT(first, testing::MatchesRegex("/.*:[0-9]+"));
  EXPECT_THAT(split_lines(seen.output), ElementsAre(first, first, first));
}

TEST(TrialMarks, ThePortCanBeBound) {
  Launch request = python_trial("import _socket as s, sys; s.socket().bind(('127.0.0.1', int(sys.argv[1])))");
  request.argv.emplace_back(port_mark);
  EXPECT_EQ(observe(request).errors, "");
}

TEST(TrialMarks, NoPortIsClaimedTwice) {
  // Among this many ports drawn blindly, some nine pairs would be the same.
  const std::vector<PortClaim> claims(500);
  std::set<int> ports;
  for (const PortClaim& claim : claims) ports.insert(claim.port());
  EXPECT_EQ(ports.size(), claims.size());
}

TEST(TrialReset, ItsFailureIsUnsupportedAndTheWorkloadDoesNotRun) {
  Launch request = shell_trial("echo ran");
  request.reset = {"sh", "-c", "echo busy >&2; exit 4"};
  const Observation seen = observe(request);
  EXPECT_EQ(seen.ending, Ending::unsupported);
  EXPECT_EQ(seen.reason, "the reset command exited with 4: busy");
  EXPECT_EQ(seen.output, "");
}

TEST(TrialEnd, NoDescendantIsLeftTracedOrNot) {
  const auto executor = local_executor();
  for (const bool trace : {true, false}) {
    Launch request = crasher_trial({"daemons", "200"});
    request.trace = trace;
    const Observation seen = observe(request, *executor);
    EXPECT_EQ(seen.ending, Ending::exited);
    EXPECT_FALSE(seen.fault);
    const std::vector<std::string> daemons = split_lines(seen.output);
    EXPECT_EQ(daemons.size(), 200U);
    EXPECT_THAT(daemons, testing::Each(testing::Truly(is_gone)));
  }
}

TEST(TrialEnd, ATimeoutEndsWhatIgnoresSigtermAndPrintsWithoutEnd) {
  Launch request = shell_trial("trap '' TERM; yes & yes >&2");
  request.timeout = 0.3;
  const Observation seen = observe(request);
  EXPECT_EQ(seen.ending, Ending::timed_out);
  EXPECT_EQ(seen.signal, 0);
  EXPECT_GE(seen.seconds, 0.3);
  EXPECT_LT(seen.output.size() + seen.errors.size(), 400'000U);
}

TEST(TrialEnd, AGigabyteOfOutputLeavesItsHeadAndTail) {
  const Observation seen =
      observe(shell_trial("echo first; dd if=/dev/zero bs=1M count=1024; echo; echo last"));
  EXPECT_EQ(seen.output, "first\n[1073741825 bytes left out]\nlast\n");
}

TEST(TrialEnd, WhatStillWorksSurvives) {
  Launch request = shell_trial("while :; do :; done");
  request.survive = 1;
  const Observation seen = observe(request);
  EXPECT_EQ(seen.ending, Ending::survived);
  EXPECT_GE(seen.longest_silence, 1);
  EXPECT_THAT(seen.threads, IsEmpty());
}

TEST(TrialLimits, AreSetSoftAndHard) {
  Launch request = shell_trial("ulimit -l; ulimit -s; ulimit -n; ulimit -H -n; ulimit -v");
  request.limits = {{"memlock", "32K"}, {"stack", "1M"}, {"nofile", "50"}, {"as", "1G"}};
  EXPECT_EQ(observe(request).output, "32\n1024\n50\n50\n1048576\n");
}

TEST(TrialLimits, OneThatWeMayNotRaiseIsUnsupported) {
  // The kernel grants that to nobody.
  Launch request = command_trial({"true"});
  request.limits = {{"nofile", "unlimited"}};
  const Observation seen = observe(request);
  EXPECT_EQ(seen.ending, Ending::unsupported);
  EXPECT_THAT(seen.reason, HasSubstr("limit.nofile=unlimited is above"));
}

TEST(TrialUser, AnUnknownOneIsUnsupported) {
  Launch request = command_trial({"true"});
  request.user = "no-such-user";
  const Observation seen = observe(request);
  EXPECT_EQ(seen.ending, Ending::unsupported);
  EXPECT_THAT(seen.reason, HasSubstr("no-such-user"));
}

TEST(TrialUser, GetsFoldersThatItCanReachOrElseTheReason) {
  const TempDir closed_to_others;
  const ScopedVariable tmpdir("TMPDIR", closed_to_others.path());
  Launch request = shell_trial(R"(id -un; echo $USER; touch "$PWD/a" ~/b "$TMPDIR/c" && kill -SEGV $$)");
  request.user = "nobody";
  request.private_home = true;
  const Observation seen = observe(request);
  if (geteuid() != 0) {
    EXPECT_EQ(seen.ending, Ending::unsupported);
    EXPECT_THAT(seen.reason, HasSubstr("takes root"));
    return;
  }
  EXPECT_EQ(seen.output, "nobody\nnobody\n");
  EXPECT_EQ(seen.signal, SIGSEGV) << seen.errors;

  request.argv = {write_program(closed_to_others.path() / "python", "true")};
  const Observation out_of_reach = observe(request);
  EXPECT_EQ(out_of_reach.ending, Ending::unsupported);
  EXPECT_THAT(out_of_reach.reason, HasSubstr("as user 'nobody'"));
}

TEST(TrialEnd, ADeadlockBesideAHeartbeatThreadDoesNotSurvive) {
  Launch request = python_trial(R"(
import _thread, time
def beat():
    while True: print("at step 7"); time.sleep(0.05)
_thread.start_new_thread(beat, ())
lock = _thread.allocate_lock(); lock.acquire(); lock.acquire())");
  // On a busy machine, Python may still be starting in the second half of a short limit.
  for (request.survive = 1; observe(request).ending != Ending::stalled; request.survive *= 3)
    ASSERT_LT(request.survive, 9);
}

TEST(TrialEnd, ABlockedJobIsStoppedAsIdle) {
  Launch request = command_trial({"sleep", "600"});
  request.idle = 0.3;
  const Observation seen = observe(request);
  EXPECT_EQ(seen.ending, Ending::stalled);
  EXPECT_TRUE(seen.idle);
}

TEST(TrialEnd, TimeDuringWhichTheJobOrItsWorkerIsStoppedDoesNotCount) {
  const TempDir folder;
  const auto executor = local_executor(3);
  std::vector<pid_t> stopped;
  for (const auto& [who, trace] : {std::pair("$$", true), {"$$", false}, {"$PPID", true}}) {
    const auto id = std::ssize(stopped);
    Launch request = shell_trial("echo " + std::string(who) + " > " + std::to_string(id) +
                                 "; until test -e go; do sleep 0.1; done");
    request.cwd = folder.path();
    request.timeout = 4;
    request.trace = trace;
    executor->submit(numbered(id, request));
    executor->poll(0);
    stopped.push_back(std::stoi(await_line(folder.path() / std::to_string(id))));
    kill(stopped.back(), SIGSTOP);
  }
  sleep(5);
  write_file(folder.path() / "go", "");
  for (const pid_t process : stopped) kill(process, SIGCONT);
  for (const auto& [id, seen] : await_trials(*executor, 3)) EXPECT_EQ(seen.ending, Ending::exited) << id;
}

}  // namespace
}  // namespace crashbisect::trial

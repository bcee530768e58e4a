#include <unistd.h>

#include <csignal>

#include "base/clock.h"
#include "base/process.h"
#include "inspect/procfs.h"
#include "model/codec.h"
#include "trial/executor/worker_process.h"
#include "trials.h"

namespace crashbisect::trial {
namespace {

TEST(LocalExecutor, QueuedTrialsStartInOrderWithoutBeingPolled) {
  const TempDir folder;
  const fs::path log = folder.path() / "log";
  const auto executor = local_executor();
  for (int id = 1; id <= 5; ++id) {
    executor->submit(
        numbered(id, shell_trial("echo " + std::to_string(id) + " >> " + shell_quote(log.string()))));
  }
  EXPECT_TRUE(eventually([&] { return try_read_file(log) == "1\n2\n3\n4\n5\n"; }));
  EXPECT_EQ(await_trials(*executor, 5).size(), 5U);
  EXPECT_THAT(executor->poll(0), IsEmpty());
}

TEST(LocalExecutor, RunsAsManyAtOnceAsItHasJobs) {
  const TempDir folder;
  const auto executor = local_executor(3);
  Launch request = shell_trial("touch $$; until [ $(ls | wc -l) = 3 ]; do sleep 0.01; done");
  request.cwd = folder.path();
  for (int id = 1; id <= 3; ++id) executor->submit(numbered(id, request));
  for (const auto& [id, seen] : await_trials(*executor, 3)) EXPECT_EQ(seen.ending, Ending::exited);
}

TEST(LocalExecutor, CancelsWhatRunsAndWhatWaitsAndNothingElse) {
  const auto executor = local_executor();
  executor->submit(numbered(1, command_trial({"sleep", "600"})));
  executor->submit(numbered(2, command_trial({"sleep", "600"})));
  executor->submit(numbered(3, command_trial({"true"})));
  for (const int id : {2, 1, 1, 99}) executor->cancel(id);
  const auto ended = await_trials(*executor, 3);
  EXPECT_EQ(ended.at(1).ending, Ending::cancelled);
  EXPECT_EQ(ended.at(2).ending, Ending::cancelled);
  EXPECT_EQ(ended.at(3).ending, Ending::exited);
}

TEST(LocalExecutor, ACancellationThatComesTooLateSparesTheNextTrial) {
  const auto executor = local_executor();
  for (int round = 0; round < 40; ++round) {
    executor->submit(numbered(1, command_trial({"true"})));
    executor->submit(numbered(2, command_trial({"true"})));
    usleep(round * 100);
    executor->cancel(1);
    EXPECT_EQ(await_trials(*executor, 2).at(2).ending, Ending::exited);
  }
}

TEST(LocalExecutor, AWorkerThatNeverWorksIsAFailureInTheEnd) {
  const Launch request = command_trial({"true"});
  EXPECT_EQ(observe(request, *make_local_executor({.worker_program = "/nonexistent"})).ending,
            Ending::failed);
  EXPECT_EQ(observe(request, *make_local_executor({.worker_program = "/bin/echo"})).ending, Ending::failed);
  const auto quitting = make_local_executor({.worker_program = "/bin/false"});
  EXPECT_EQ(observe(request, *quitting).ending, Ending::lost);
  for (int again = 0; again < 3; ++again) observe(request, *quitting);
  EXPECT_EQ(observe(request, *quitting).reason, "the worker exited with 1, 5 times in a row");
}

// A trial that runs until it is ended, beside a daemon. The parameter is whether it is traced.
class EndlessTrial : public testing::TestWithParam<bool> {
 protected:
  Launch request() {
    Launch request =
        shell_trial("echo $PPID $$ $(" + shell_quote(TRIAL_CRASHER) + " daemons 1 | head -1) > " +
                    shell_quote((notes_.path() / "pids").string()) + "; exec sleep 600");
    request.trace = GetParam();
    return request;
  }

  void await_start() {
    pids_ = split(await_line(notes_.path() / "pids"), ' ');
    worker_ = std::stoi(pids_.at(0));
    guard_ = inspect::task_status(worker_).value().parent;
    pids_.push_back(std::to_string(guard_));
    ASSERT_FALSE(fs::is_empty(temporary_.path()));
  }

  bool is_all_gone() {
    return std::all_of(pids_.begin(), pids_.end(), is_gone) && fs::is_empty(temporary_.path());
  }

  void expect_lost_after(const std::function<void()>& mishap) {
    const auto executor = local_executor();
    executor->submit(request());
    await_start();
    mishap();
    EXPECT_EQ(await_trials(*executor, 1).at(1).ending, Ending::lost);
    EXPECT_TRUE(eventually([&] { return is_all_gone(); }));
    EXPECT_EQ(observe(command_trial({"true"}), *executor).ending, Ending::exited);
  }

  TempDir notes_;
  TempDir temporary_;
  ScopedVariable tmpdir_{"TMPDIR", temporary_.path()};
  std::vector<std::string> pids_;
  pid_t worker_ = 0;
  pid_t guard_ = 0;
};

TEST_P(EndlessTrial, EndsWithItsExecutor) {
  auto executor = local_executor();
  executor->submit(request());
  await_start();
  executor.reset();
  EXPECT_TRUE(eventually([&] { return is_all_gone(); }));
}

TEST_P(EndlessTrial, EndsWhenTheWorkersInputCloses) {
  Pipe input = make_pipe();
  const pid_t worker = spawn({.argv = {TRIAL_WORKER, "worker"}, .input = input.read.get()});
  ASSERT_TRUE(write_all(input.write.get(), encode(request()) + "\n"));
  await_start();
  input.write.close();
  EXPECT_EQ(reap_child(worker, monotonic_seconds() + 60), 0);
  EXPECT_TRUE(is_all_gone());
}

TEST_P(EndlessTrial, IsLostWithNothingLeftWhenItsWorkerIsKilled) {
  expect_lost_after([&] { kill(worker_, SIGKILL); });
}

TEST_P(EndlessTrial, IsLostWithNothingLeftWhenTheWorkersGuardIsKilled) {
  expect_lost_after([&] { kill(guard_, SIGKILL); });
}

TEST_P(EndlessTrial, IsLostWithNothingLeftWhenItsWorkerIsTerminated) {
  expect_lost_after([&] { kill(guard_, SIGTERM); });
}

INSTANTIATE_TEST_SUITE_P(TracedOrNot, EndlessTrial, testing::Bool());

TEST(LocalExecutor, ALaterWorkerRemovesTheFolderOfOneThatIsGone) {
  const TempDir temporary;
  const ScopedVariable tmpdir("TMPDIR", temporary.path());
  const Observation first = observe(shell_trial("dirname $PWD; echo $PPID"));
  const std::vector<std::string> told = split_lines(first.output);
  ASSERT_TRUE(eventually([&] { return !inspect::task_status(std::stoi(told.at(1))); }));
  write_file(fs::path(told[0]) / "work/checkpoint", "");
  write_file(temporary.path() / "crashbisect-cache/kept", "");
  observe(command_trial({"true"}));
  EXPECT_TRUE(eventually([&] { return !fs::exists(told[0]); }));
  EXPECT_TRUE(fs::exists(temporary.path() / "crashbisect-cache/kept"));
}

}  // namespace
}  // namespace crashbisect::trial

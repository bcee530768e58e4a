#include "crash/target.h"

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "base/error.h"

namespace crashbisect::crash {
namespace {

class Learning : public testing::Test {
 protected:
  // An event is named by its signature.
  Event& saw(const std::string& name, const std::string& family, int bad, int good = 0, int elsewhere = 0) {
    events_.push_back({.kind = family == "hang" ? Outcome::hang : Outcome::crash,
                       .signature = name,
                       .family = family,
                       .message = name});
    seen_.push_back({&events_.back(), bad, good, elsewhere});
    return events_.back();
  }
  Match match(const std::string& name, EndTrials trials = {60, 60}) {
    return learn_target(seen_, trials).at(name);
  }

  std::deque<Event> events_;
  std::vector<SignatureCount> seen_;
};

TEST_F(Learning, UntilTheBadEndHitsEveryCrashIsProvisional) {
  saw("segv", "memory", 0, 0, 5);
  saw("import", "", 9).kind = Outcome::error;
  EXPECT_EQ(match("segv"), Match::provisional);
  EXPECT_EQ(match("import"), Match::other);
}

TEST_F(Learning, NoEndingOfOneRaceIsAnotherBug) {
  saw("segv", "memory", 18);
  saw("double free", "memory", 12);
  saw("bad pointer", "memory", 1);
  saw("top size", "memory", 0, 0, 3);
  saw("curl check", "", 14);
  saw("terminate", "", 1);
  saw("stuck", "hang", 1);
  EXPECT_EQ(match("segv"), Match::target);
  EXPECT_EQ(match("double free"), Match::target);
  for (const char* name : {"bad pointer", "top size", "curl check", "terminate", "stuck"})
    EXPECT_EQ(match(name), Match::provisional) << name;
}

TEST_F(Learning, ASureCrashInTheMiddleIsNeverTheTarget) {
  saw("race", "memory", 4);
  saw("check", "", 0, 0, 200);
  saw("segv elsewhere", "memory", 0, 0, 200);
  saw("stuck", "hang", 0, 0, 200);
  EXPECT_EQ(match("race"), Match::target);
  EXPECT_EQ(match("check"), Match::other);
  EXPECT_EQ(match("stuck"), Match::other);
  EXPECT_EQ(match("segv elsewhere"), Match::provisional);
}

TEST_F(Learning, WhatBothEndsShowAlikeIsAnotherBug) {
  saw("race", "memory", 20);
  saw("background", "memory", 3, 2);
  saw("old bug", "memory", 0, 30);
  EXPECT_EQ(match("background"), Match::other);
  EXPECT_EQ(match("old bug"), Match::other);
}

TEST_F(Learning, ACommonerBackgroundCrashYieldsToWhatSetsTheEndsApart) {
  saw("background", "memory", 20, 19);
  saw("new", "memory", 9);
  EXPECT_EQ(match("new"), Match::target);
  EXPECT_EQ(match("background"), Match::other);
}

TEST_F(Learning, ABugThatTheGoodEndHasTooKeepsItsFaces) {
  saw("segv", "memory", 20, 18);
  saw("abort", "memory", 15, 16);
  EXPECT_EQ(match("segv"), Match::target);
  EXPECT_EQ(match("abort"), Match::target);
}

TEST_F(Learning, TheSameCrashWithoutATracerIsProvisional) {
  const auto fpe = [](Event& event) -> Event& {
    event.signal = "SIGFPE";
    event.message = "";
    event.python_frames = {{"a.py", 1, "convolve"}};
    return event;
  };
  fpe(saw("traced", "", 9)).native_frames = {{"libx.so", "divide"}};
  fpe(saw("untraced", "", 0, 0, 3));
  fpe(saw("elsewhere", "", 0, 0, 3)).python_frames[0].function = "pool";
  EXPECT_EQ(match("untraced"), Match::provisional);
  EXPECT_EQ(match("elsewhere"), Match::other);
}

TEST_F(Learning, ARareBackgroundCrashIsNeverPromotedAsTrialsGoOn) {
  saw("race", "memory", 0);
  saw("background", "memory", 0);
  std::mt19937 random(7);
  for (int search = 0; search < 200; ++search) {
    seen_[0].at_bad_end = seen_[1].at_bad_end = 0;
    for (int trials = 1; trials <= 150; ++trials) {
      const unsigned percent = random() % 100;
      if (percent < 32) ++seen_[percent < 30 ? 0 : 1].at_bad_end;
      if (seen_[0].at_bad_end <= seen_[1].at_bad_end) continue;
      ASSERT_NE(match("background", {trials, 0}), Match::target) << seen_[1].at_bad_end << " of " << trials;
    }
  }
}

const Event aborted_in_split{.kind = Outcome::crash,
                             .signal = "SIGABRT",
                             .message = "Check failed: n < size",
                             .python_frames = {{"/x/jax/api.py", 1, "compile"}},
                             .native_frames = {{"/x/libxla.so", "Layout::Split()"}},
                             .threads = {{.python_frames = {{"/x/a.py", 1, "bystander"}}}}};

TEST(Expect, KeysMustAllHoldAndItemsAreAlternatives) {
  EXPECT_TRUE(meets({.signals = {"SIGSEGV", "SIGABRT"}, .messages = {"nothing", "n < s"}}, aborted_in_split));
  EXPECT_FALSE(meets({.signals = {"SIGSEGV"}, .messages = {"n < s"}}, aborted_in_split));
  EXPECT_FALSE(meets({.signals = {"SIGABRT"}, .exceptions = {".*"}}, aborted_in_split));
}

TEST(Expect, AFrameIsOneOfTheFaultingThreads) {
  for (const char* frame : {"^compile$", "jax/api", "Split", "libxla"})
    EXPECT_TRUE(meets({.frames = {frame}}, aborted_in_split)) << frame;
  EXPECT_FALSE(meets({.frames = {"bystander"}}, aborted_in_split));
}

TEST(Expect, HangIsAnAlternativeToTheOtherKeys) {
  const Event hang{.kind = Outcome::hang, .message = "timed out"};
  EXPECT_TRUE(meets({.signals = {"SIGABRT"}, .hang = true}, hang));
  EXPECT_TRUE(meets({.signals = {"SIGABRT"}, .hang = true}, aborted_in_split));
  EXPECT_FALSE(meets({.hang = true}, aborted_in_split));
  EXPECT_FALSE(meets({.messages = {"timed"}}, hang));
}

TEST(Expect, AnErrorMatchesAsItWasPrintedAndAPassNever) {
  const Event error{.kind = Outcome::error, .message = "ragged", .exception = "TypeError"};
  EXPECT_TRUE(meets({.messages = {"^TypeError: ragged"}, .exceptions = {"Type"}}, error));
  EXPECT_FALSE(meets({.messages = {".*"}}, Event{}));
  EXPECT_THROW(meets({.messages = {"("}}, error), UserError);
}

}  // namespace
}  // namespace crashbisect::crash

#include <gmock/gmock.h>

#include "base/error.h"
#include "cli/command.h"
#include "cli/result.h"
#include "cli/shared_flags.h"

namespace crashbisect::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

auto is_refused_with(const std::string& words) { return testing::ThrowsMessage<UserError>(HasSubstr(words)); }

struct Parser : testing::Test {
  const Command* parse(std::vector<std::string> arguments) {
    return parse_command_line(commands, std::move(arguments));
  }

  SharedFlags flags;
  std::vector<std::string> job;
  std::vector<Command> commands{
      {.name = "list"}, {.name = "run", .options = with_shared_options(flags, {}), .after_dashes = &job}};
};

TEST_F(Parser, FillsInSwitchesValuesAndLists) {
  EXPECT_EQ(parse({"run", "r.yaml", "--json", "-j", "2", "--jobs=3", "--set", "a=1,2", "--set", "b=3"}),
            &commands[1]);
  EXPECT_EQ(flags.recipe.recipe, "r.yaml");
  EXPECT_TRUE(flags.json);
  EXPECT_EQ(flags.jobs, "3");
  EXPECT_THAT(flags.recipe.set, ElementsAre("a=1,2", "b=3"));
}

TEST_F(Parser, LeavesAllAfterTheDashesToTheJob) {
  parse({"run", "--", "python", "--json", "--", "--help"});
  EXPECT_THAT(job, ElementsAre("python", "--json", "--", "--help"));
  EXPECT_FALSE(flags.json);
}

TEST_F(Parser, NamesAMistakeAndTheLikelyFix) {
  EXPECT_THAT([&] { parse({"lisst"}); }, is_refused_with("list"));
  EXPECT_THAT([&] { parse({"run", "--timeuot=3"}); }, is_refused_with("--timeout"));
  EXPECT_THAT([&] { parse({"run", "python", "a.py"}); }, is_refused_with("goes after --"));
  EXPECT_THAT([&] { parse({"run", "--"}); }, is_refused_with("must follow --"));
  EXPECT_THAT([&] { parse({"run", "--jobs"}); }, is_refused_with("crashbisect run --help"));
}

TEST_F(Parser, HelpAndVersionRunNoCommand) {
  testing::internal::CaptureStdout();
  EXPECT_EQ(parse({"help", "run"}), nullptr);
  EXPECT_EQ(parse({"--version"}), nullptr);
  EXPECT_THAT(testing::internal::GetCapturedStdout(), HasSubstr("--survive"));
}

TEST(FlagValues, CountsAreWholeAndInRange) {
  EXPECT_EQ(read_count("--jobs", "8", 8), 8);
  for (const char* typed : {"0", "9", "-1", "1.5", "", "many"}) {
    EXPECT_THAT([&] { read_count("--jobs", typed, 8); }, is_refused_with("--jobs")) << typed;
  }
}

TEST(FlagValues, RatesAreFractionsOrPercentages) {
  EXPECT_DOUBLE_EQ(read_rate("--min-rate", "5%"), 0.05);
  EXPECT_DOUBLE_EQ(read_confidence("0.9"), 0.9);
  for (const char* typed : {"0", "5", "101%", "%", "", "nan"}) {
    EXPECT_THAT([&] { read_rate("--min-rate", typed); }, is_refused_with("--min-rate")) << typed;
  }
  EXPECT_THROW(read_confidence("100%"), UserError);
}

TEST(FlagValues, ABudgetOfOneKindLiftsTheOther) {
  Settings settings;
  read_budget("30m", settings);
  EXPECT_EQ(std::pair(settings.budget_trials, settings.budget_seconds), std::pair(0, 1800.0));
  read_budget("50", settings);
  EXPECT_EQ(std::pair(settings.budget_trials, settings.budget_seconds), std::pair(50, 0.0));
  EXPECT_THROW(read_budget("soon", settings), UserError);
}

TEST(FlagValues, SlurmOptionsNeedTheSlurmExecutor) {
  SharedFlags flags;
  flags.slurm.partition = "gpu";
  EXPECT_THAT([&] { shared_settings(flags, Mode::run); }, is_refused_with("--executor slurm"));
  flags.executor = "slurm";
  EXPECT_EQ(shared_settings(flags, Mode::run).executor, ExecutorKind::slurm);
}

TEST(ExitCode, ARunFailsOnAHitAndIsSkippedWithoutAVerdict) {
  EXPECT_EQ(exit_code_for({.summary = {.cells = {{.outcomes = {{Outcome::pass, 1}}}}}}), 0);
  EXPECT_EQ(exit_code_for({.summary = {.cells = {{.hits = 1}}}}), 1);
  EXPECT_EQ(exit_code_for({.summary = {.cells = {{.outcomes = {{Outcome::error, 1}}}}}}), 125);
}

TEST(ExitCode, ABisectSucceedsOnlyWithAnEdgeOrARange) {
  const auto code = [](Status status) {
    return exit_code_for(
        {{.settings = {.mode = Mode::bisect}}, {.cells = {{.hits = 1}}, .answer = Answer{.status = status}}});
  };
  EXPECT_EQ(code(Status::found), 0);
  EXPECT_EQ(code(Status::range), 0);
  EXPECT_EQ(code(Status::not_reproduced), 1);
}

}  // namespace
}  // namespace crashbisect::cli

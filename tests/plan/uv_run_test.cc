#include "plan/uv_run.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"

namespace crashbisect::plan {
namespace {

using testing::ElementsAre;

TEST(UvRun, GivesTheCommandThatUvWouldStart) {
  EXPECT_THAT(parse_uv_run({"uv", "run", "--frozen", "pytest", "-q", "--extra"}).command,
              ElementsAre("pytest", "-q", "--extra"));
  EXPECT_THAT(parse_uv_run({"uv", "run", "-m", "job"}).command, ElementsAre("python", "-m", "job"));
  EXPECT_THAT(parse_uv_run({"uv", "run", "--", "job.py"}).command, ElementsAre("python", "job.py"));
}

TEST(UvRun, KeepsTheOptionsThatChangeWhatIsInstalled) {
  const UvRun run = parse_uv_run(
      {"uv", "run", "--extra=GPU", "--group", "docs", "--no-dev", "--with", "a>1", "-p", "3.12", "job"});
  EXPECT_THAT(run.selection.extras, ElementsAre("gpu"));
  EXPECT_THAT(run.selection.groups, ElementsAre("docs"));
  EXPECT_THAT(run.selection.without_groups, ElementsAre("dev"));
  EXPECT_THAT(run.with, ElementsAre("a>1"));
  EXPECT_EQ(run.selection.python, "3.12");
}

TEST(UvRun, RefusesWhatItCannotCarryOver) {
  EXPECT_THROW(parse_uv_run({"uv", "run", "--env-file", ".env", "job"}), UserError);
  EXPECT_THROW(parse_uv_run({"uv", "run", "--frozen"}), UserError);
}

}  // namespace
}  // namespace crashbisect::plan

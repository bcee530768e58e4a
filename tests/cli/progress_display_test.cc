#include "cli/progress_display.h"

#include <gmock/gmock.h>

namespace crashbisect::cli {
namespace {

std::string lines_for(const std::vector<engine::Progress>& updates) {
  testing::internal::CaptureStderr();
  ProgressDisplay display;
  for (const auto& progress : updates) display.update(progress);
  return testing::internal::GetCapturedStderr();
}

TEST(ProgressLines, ShowThePointTheCountsAndWhatIsBeingBuilt) {
  EXPECT_EQ(lines_for({{.stage = "searching",
                        .point = {{"a", "1"}},
                        .hits = 2,
                        .trials = 5,
                        .total_trials = 9,
                        .building = {Point{{"a", "2"}}}}}),
            "searching: a=1 hit in 2 of 5, 9 trials in all, building a=2\n");
}

TEST(ProgressLines, ALogGetsEachStageButNotEachUpdate) {
  EXPECT_EQ(
      lines_for({{.stage = "one"}, {.stage = "one", .total_trials = 1}, {.stage = "two", .total_trials = 1}}),
      "one: 0 trials in all\ntwo: 1 trial in all\n");
}

TEST(ProgressLines, APointOfManyAxesIsShortened) {
  EXPECT_THAT(
      lines_for({{.stage = "s", .point = {{"a", "1"}, {"b", "1"}, {"c", "1"}, {"d", "1"}}, .trials = 1}}),
      testing::HasSubstr("a=1 b=1 c=1 and 1 more passed 0 of 1"));
}

}  // namespace
}  // namespace crashbisect::cli

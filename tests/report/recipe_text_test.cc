#include <gmock/gmock.h>

#include "report/bundle/replay.h"

namespace crashbisect::report {
namespace {

TEST(BundledRecipe, QuotesTextAndLeavesOutWhatIsEmpty) {
  Recipe recipe{.name = "a: b"};
  recipe.workload.command = {"echo", "", "\"x\"\n"};
  recipe.workload.files = {{"é", "1.10"}};
  recipe.workload.timeout = 1.5;
  recipe.environment.sources.no_index = true;
  recipe.repos["lib"] = {.location = "/lib", .build = {"make"}};
  recipe.include = {Point{}, Point{{"lib", "1.10"}}};
  EXPECT_THAT(recipe_text(recipe), testing::EndsWith(R"(runs them.
format: 1
name: "a: b"
workload:
  command: ["echo", "", "\"x\"\n"]
  files: {"é": "1.10"}
  timeout: 1.5s
environment:
  no_index: true
repos:
  lib: {path: "/lib", build: ["make"]}
include:
  - {"lib": "1.10"}
)"));
}

}  // namespace
}  // namespace crashbisect::report

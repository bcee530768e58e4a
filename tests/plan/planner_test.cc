#include "plan/planner.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "plan/releases.h"
#include "scripted_installer.h"

namespace crashbisect::plan {
namespace {

using testing::ElementsAre;

struct Bench {
  explicit Bench(Mode mode = Mode::bisect) { plan.settings.mode = mode; }
  void complete() { complete_plan(plan, {}, installer); }

  Plan plan{.recipe = {.good = {{"lib", "1.0"}}, .bad = {{"lib", "1.15"}}}, .settings = {.jobs = 2}};
  ScriptedInstaller installer;
};

struct MixedBench : Bench {
  MixedBench() {
    installer.listed = {{"0.9", false, false},
                        {"1.0"},
                        {"1.0+cu1"},
                        {"1.1", true},
                        {"1.1+cu1"},
                        {"1.2", false, false},
                        {"1.3rc1"},
                        {"1.3"},
                        {"1.3+cu1"},
                        {"1.4"},
                        {"2.0b1"}};
  }

  std::vector<std::string> line(const Point& good, const Point& bad) {
    plan.recipe.good = good;
    plan.recipe.bad = bad;
    complete();
    return plan.axes.at(0).values;
  }
};

TEST(Planner, ARangeSkipsYankedAndPreReleasesButKeepsWhatCannotInstall) {
  MixedBench bench;
  bench.plan.settings.mode = Mode::run;
  bench.plan.recipe.matrix = {{.id = "lib", .from = "1", .to = "latest"}};
  EXPECT_THAT(bench.line({}, {}), ElementsAre("1.0", "1.2", "1.3", "1.4"));
  EXPECT_THAT(bench.plan.notes, ElementsAre(make_note(NoteKind::yanked_left_out, "lib", "1.1")));
}

TEST(Planner, ARangeKeepsToItsLocalTag) {
  EXPECT_THAT(MixedBench().line({{"lib", "1.0+cu1"}}, {{"lib", "1.3+cu1"}}),
              ElementsAre("1.0+cu1", "1.1+cu1", "1.3+cu1"));
  EXPECT_THROW(MixedBench().line({{"lib", "1.0+cu1"}}, {{"lib", "1.4+cu1"}}), UserError);
}

TEST(Planner, WithoutAGoodEndAWindowSpansAllThatInstalls) {
  MixedBench bench;
  bench.plan.settings.window = true;
  EXPECT_THAT(bench.line({}, {{"lib", "1.3"}}), ElementsAre("1.0", "1.1", "1.2", "1.3", "1.4"));
  EXPECT_TRUE(bench.plan.good.empty());
}

TEST(Planner, ABisectKeepsYankedReleasesAndListsThem) {
  MixedBench bench;
  EXPECT_THAT(bench.line({{"lib", "1"}}, {{"lib", "latest"}}),
              ElementsAre("1.0", "1.1", "1.2", "1.3", "1.4"));
  EXPECT_THAT(bench.plan.axes[0].yanked, ElementsAre("1.1"));
  EXPECT_TRUE(bench.plan.notes.empty());
}

TEST(Planner, PreReleasesJoinOnlyWhenAskedFor) {
  MixedBench bench;
  bench.plan.settings.pre_releases = true;
  EXPECT_THAT(bench.line({{"lib", "1.2"}}, {{"lib", "latest"}}),
              ElementsAre("1.2", "1.3rc1", "1.3", "1.4", "2.0b1"));
}

TEST(Planner, AWindowKeepsANewerGoodEndAsFixed) {
  MixedBench bench;
  bench.plan.settings.window = true;
  EXPECT_THAT(bench.line({{"lib", "1.3rc1"}}, {{"lib", "1.2"}}),
              ElementsAre("1.0", "1.1", "1.2", "1.3rc1", "1.3", "1.4"));
  EXPECT_TRUE(bench.plan.good.empty());
  EXPECT_EQ(describe(bench.plan.fixed), "lib=1.3rc1");
}

TEST(Planner, MinorPythonsVaryByMinorVersionAndSaySo) {
  MixedBench bench;
  EXPECT_THAT(bench.line({{"python", "3.8"}}, {{"python", "3.11"}}),
              ElementsAre("3.8", "3.9", "3.10", "3.11"));
  EXPECT_THAT(bench.plan.notes.at(0).values.at(0), testing::HasSubstr("stands for the one patch release"));
  EXPECT_THAT(MixedBench().line({{"python", "3.15t"}}, {{"python", "3.13t"}}),
              ElementsAre("3.13t", "3.14t", "3.15t"));
}

TEST(Planner, PatchPythonsHaveEveryPatchBetweenThem) {
  EXPECT_THAT(MixedBench().line({{"python", "3.13.2"}}, {{"python", "3.12.1"}}),
              ElementsAre("3.12.1", "3.13.0", "3.13.1", "3.13.2"));
  EXPECT_THAT(MixedBench().line({{"python", "3.13.0t"}}, {{"python", "3.13.2t"}}),
              ElementsAre("3.13.0t", "3.13.1t", "3.13.2t"));
  EXPECT_THAT(MixedBench().line({{"python", "3.13.0"}}, {{"python", "3.13.2t"}}),
              ElementsAre("3.13.0", "3.13.2t"));
}

TEST(Planner, AmongPatchesAMinorPythonBecomesTheInstalledPatchOrElseTheNewest) {
  EXPECT_THAT(MixedBench().line({{"python", "3.12"}}, {{"python", "3.13.0"}}),
              ElementsAre("3.12.0", "3.12.1", "3.13.0"));
  MixedBench lone;
  EXPECT_THAT(lone.line({}, {{"python", "3.13"}}),
              ElementsAre("3.12.0", "3.12.1", "3.13.0", "3.13.1", "3.13.2"));
  EXPECT_EQ(lone.plan.bad.at("python"), "3.13.2");
  EXPECT_THROW(MixedBench().line({}, {{"python", "3.40"}}), UserError);
}

TEST(Planner, AWindowOfPythonsGoesOnToTheNewest) {
  MixedBench bench;
  bench.plan.settings.window = true;
  EXPECT_THAT(bench.line({}, {{"python", "3.12.1"}}),
              ElementsAre("3.12.0", "3.12.1", "3.13.0", "3.13.1", "3.13.2"));
}

TEST(ReleasesBetween, LatestIsTheNewestThatInstalls) {
  MixedBench bench;
  const auto to_latest = [&](const std::string& package, const std::string& from) {
    return releases_between(bench.installer, bench.plan, package, from, "latest", {});
  };
  EXPECT_THAT(to_latest("lib", "1.0"), ElementsAre("1.0", "1.2", "1.3", "1.4"));
  EXPECT_THAT(to_latest("lib", "2.0b1"), ElementsAre("2.0b1"));
  EXPECT_THAT(to_latest("python", "3.13.1t"), ElementsAre("3.13.1t", "3.13.2t"));
  EXPECT_THAT(to_latest("python", "3.13"), ElementsAre("3.13"));
}

TEST(Planner, AnAxisThatNeitherEndNamesIsHeldAtItsFirstValue) {
  Bench bench;
  bench.plan.recipe.matrix = {{.id = "env.THREADS", .values = {"8", "1"}}};
  bench.complete();
  EXPECT_EQ(bench.plan.good.at("env.THREADS"), "8");
  EXPECT_EQ(bench.plan.bad.at("env.THREADS"), "8");
}

TEST(Planner, IncludedPointsJoinTheMatrix) {
  Bench bench(Mode::run);
  bench.plan.recipe.matrix = {{.id = "lib", .from = "1.9", .to = "1.10"}, {.id = "param.n", .values = {"1"}}};
  bench.plan.recipe.include = {{{"param.n", "2"}}, {{"lib", "1.10"}}};
  bench.complete();
  ASSERT_EQ(bench.plan.points.size(), 3U);
  EXPECT_EQ(describe(bench.plan.points[2]), "lib=1.9 param.n=2");
}

TEST(Planner, NoTwoTrialsShareAGpuUnlessToldTo) {
  const auto jobs = [](int required, bool share) {
    Bench bench;
    bench.plan.settings = {.mode = Mode::bisect, .share_gpus = share, .jobs = 0};
    bench.plan.machine = {.cores = 16, .gpus = {"a", "b", "c", "d"}};
    bench.plan.recipe.required_gpus = required;
    bench.complete();
    return bench.plan.settings.jobs;
  };
  EXPECT_EQ(jobs(2, false), 2);
  EXPECT_EQ(jobs(0, false), 1);
  EXPECT_EQ(jobs(2, true), 16);
}

}  // namespace
}  // namespace crashbisect::plan

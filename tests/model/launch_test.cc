#include "model/launch.h"

#include <gmock/gmock.h>

namespace crashbisect::inline model {
namespace {

Plan plan_running(Workload workload) {
  return {.recipe = {.workload = std::move(workload), .pass_env = {"MINE"}}};
}

TEST(LaunchFor, AppliesThePointAndTheAmplifier) {
  const Launch launch =
      launch_for(plan_running({.script = "/src/a.py", .args = {"{n}"}}),
                 {{{"param.n", "7"}, {"env.PYTHONUNBUFFERED", "unset"}, {"limit.stack", "1M"}},
                  {.amplifier = "env.X={n}"}});
  EXPECT_THAT(launch.argv, testing::ElementsAre("python", std::string(trial_dir_mark) + "/a.py", "7"));
  EXPECT_EQ(launch.variables.at("X"), "7");
  EXPECT_FALSE(launch.variables.contains("PYTHONUNBUFFERED"));
  EXPECT_THAT(launch.unset, testing::ElementsAre("PYTHONUNBUFFERED"));
  EXPECT_EQ(launch.limits.at("stack"), "1M");
  EXPECT_THAT(launch.inherited, testing::IsSupersetOf({"PATH", "CUDA_*", "MINE"}));
}

TEST(LaunchFor, AnEditReplacesTheCommandWithItsArgumentsAndFiles) {
  const Launch launch = launch_for(plan_running({.module = "m", .args = {"old"}}),
                                   {.workload = {{"python", "b.py"}, {{"b.py", "pass"}}}});
  EXPECT_THAT(launch.argv, testing::ElementsAre("python", "b.py"));
  EXPECT_EQ(launch.written_files.at("b.py"), "pass");
}

TEST(LaunchFor, OnlyAWrappedOrSurvivingJobHasNoTimeout) {
  EXPECT_GT(launch_for(plan_running({.code = "pass"}), {}).timeout, 0);
  EXPECT_EQ(launch_for(plan_running({.code = "pass", .survive = 9}), {}).timeout, 0);
  Plan wrapped = plan_running({.command = {"job"}, .wrapped = true});
  EXPECT_EQ(launch_for(wrapped, {}).timeout, 0);
  wrapped.recipe.expect.hang = true;
  EXPECT_GT(launch_for(wrapped, {}).timeout, 0);
}

}  // namespace
}  // namespace crashbisect::inline model

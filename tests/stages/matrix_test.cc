#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "engine/stages/stages.h"
#include "play.h"

namespace crashbisect::engine {
namespace {

struct Matrix : testing::Test, StageRig {
  Matrix() {
    plan.settings = {.mode = Mode::run, .trials = 3, .jobs = 2};
    plan.points = {lib_at(0), lib_at(1)};
  }
};

TEST_F(Matrix, GivesEveryPointItsTrials) {
  EXPECT_TRUE(play(run_matrix, [](const TrialSpec&) { return passing(); }).complete());
  for (const Point& point : plan.points) EXPECT_EQ(history.find({point, {true, 2}})->counted.size(), 3U);
}

TEST_F(Matrix, LeavesAPointAtItsFirstHitIfAskedTo) {
  plan.settings.until_hit = true;
  plan.settings.jobs = 1;
  play(run_matrix,
       [](const TrialSpec& spec) { return minor_of(spec) == 0 ? segfault_in("bug") : passing(); });
  EXPECT_EQ(history.finished(), 1 + 3);
}

TEST_F(Matrix, APointThatMustBeBuiltTakesOneSlot) {
  const Capacity unbuilt{.state = [](const Point&) { return EnvironmentState::missing; }};
  const std::vector<TrialSpec> trials = run_matrix({plan, history, unbuilt}).batch->trials;
  ASSERT_EQ(trials.size(), 2U);
  EXPECT_NE(trials[0].point, trials[1].point);
}

TEST_F(Matrix, AsksForNoMoreThanTheBudgetAllows) {
  EXPECT_EQ(run_matrix({plan, history, {.trials_allowed = 1}}).batch->trials.size(), 1U);
  EXPECT_TRUE(run_matrix({plan, history, {.stopped = true}}).batch->trials.empty());
}

TEST_F(Matrix, AmplifyChoosesAtAPointThatHitsAndRunsEveryPointThatWay) {
  plan.settings.amplify = true;
  const Conclusion conclusion = play(run_matrix, [](const TrialSpec& spec) {
    return minor_of(spec) == 0 && spec.conditions.delays == "malloc" ? segfault_in("bug") : passing();
  });
  EXPECT_EQ(conclusion.conditions.delays, "malloc");
  EXPECT_GE(history.find({lib_at(1), conclusion.conditions})->counted.size(), 3U);
}

TEST_F(Matrix, PreloadedTrialsAreComparedWithPlainOnes) {
  plan.settings.trials = 20;
  plan.recipe.workload.preload = {"jax"};
  const Conclusion conclusion = play(run_matrix, [](const TrialSpec& spec) {
    return spec.conditions.preloaded ? passing() : segfault_in("bug");
  });
  EXPECT_THAT(kinds_of(conclusion.notes),
              testing::ElementsAre(NoteKind::preload_compared, NoteKind::preload_changes_rate));
}

}  // namespace
}  // namespace crashbisect::engine

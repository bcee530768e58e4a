// The steps of the bisect stage.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "engine/stages/stages.h"
#include "play.h"

namespace crashbisect::engine {
namespace {

using testing::Contains;
using testing::ElementsAre;

struct BisectStage : testing::Test, StageRig {};

Observation bad_from_nine(const TrialSpec& spec) {
  return minor_of(spec) >= 9 ? segfault_in("bug") : passing();
}

TEST_F(BisectStage, BeginsAtTheBadEnd) {
  EXPECT_THAT(bisect({plan, history}).batch->trials, ElementsAre(TrialSpec{lib_at(15)}));
}

TEST_F(BisectStage, FindsTheEdgeAndItsPinAndChecksItUntraced) {
  const Conclusion conclusion = play(bisect, bad_from_nine);
  EXPECT_EQ(conclusion.answer->first_bad, lib_at(9));
  EXPECT_THAT(conclusion.answer->pins, ElementsAre("lib<1.9"));
  EXPECT_THAT(kinds_of(conclusion.notes), Contains(NoteKind::also_hits_untraced));
}

TEST_F(BisectStage, SaysSoWhenOnlyTracedTrialsHit) {
  const Conclusion conclusion = play(
      bisect, [](const TrialSpec& spec) { return spec.conditions.traced ? bad_from_nine(spec) : passing(); });
  EXPECT_THAT(kinds_of(conclusion.notes), Contains(NoteKind::hits_only_traced));
}

TEST_F(BisectStage, SearchesUntracedWhenTracingHidesTheCrash) {
  const Conclusion conclusion = play(
      bisect, [](const TrialSpec& spec) { return spec.conditions.traced ? passing() : bad_from_nine(spec); });
  EXPECT_EQ(conclusion.answer->first_bad, lib_at(9));
  EXPECT_FALSE(conclusion.conditions.traced);
}

TEST_F(BisectStage, BlamesADependencyThatMovedAcrossTheEdge) {
  history.locks[lib_at(8)] = {.entries = {{.name = "dep", .version = "1.0"}}};
  history.locks[lib_at(9)] = {.entries = {{.name = "dep", .version = "1.2"}}};
  const auto world = [](const TrialSpec& spec) {
    return spec.point.contains("dep") && minor_of(spec, "dep") < 1 ? passing() : bad_from_nine(spec);
  };
  const Lookup resolvable = *play(bisect, world).lookup;
  EXPECT_EQ(resolvable.point, (Point{{"dep", "1.0"}, {"lib", "1.9"}}));
  history.lookups[resolvable] = {};
  const Lookup releases = *play(bisect, world).lookup;
  history.lookups[releases] = {.versions = {"1.0", "1.1", "1.2"}};
  const Conclusion conclusion = play(bisect, world);
  EXPECT_THAT(conclusion.answer->culprits, ElementsAre("dep"));
  EXPECT_EQ(conclusion.answer->first_bad->at("dep"), "1.1");
}

TEST_F(BisectStage, GoesOnToTheGuiltyCommit) {
  plan.settings.commits = true;
  plan.recipe.repos["lib"] = {};
  const std::vector<Commit> line{{"c0"}, {"c1"}, {"c2"}, {"c3"}};
  history.lookups[{LookupKind::edge_commits, "lib", {"1.8", "1.9"}}] = {.commits = line};
  history.lookups[{LookupKind::commit_line, "lib", {"1.8", "1.9"}}] = {.commits = line};
  history.lookups[{LookupKind::merged_line, "lib", {"c1", "c2"}}] = {.merge = Commit{"c2", "Break it"}};
  const auto world = [](const TrialSpec& spec) {
    if (!spec.point.contains("commit.lib")) return bad_from_nine(spec);
    return spec.point.at("commit.lib") >= "c2" ? segfault_in("bug") : passing();
  };
  const Lookup ranking = *play(bisect, world).lookup;
  history.lookups[ranking] = {.weights = {0, 0.3, 0.4, 0.3}};
  const Conclusion conclusion = play(bisect, world);
  ASSERT_TRUE(conclusion.complete());
  EXPECT_EQ(conclusion.answer->guilty_commit->subject, "Break it");
}

TEST_F(BisectStage, CommitsThatCannotBeListedLeaveTheAnswerStanding) {
  plan.recipe.repos["lib"] = {};
  history.lookups[{LookupKind::edge_commits, "lib", {"1.8", "1.9"}}] = {.failure = "no such tag"};
  const Conclusion conclusion = play(bisect, bad_from_nine);
  EXPECT_EQ(conclusion.answer->status, Status::found);
  EXPECT_THAT(conclusion.notes, Contains(make_note(NoteKind::commits_not_listed, "no such tag")));
}

}  // namespace
}  // namespace crashbisect::engine

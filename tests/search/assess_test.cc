// What one call promises the engine.
#include <gmock/gmock.h>

#include <set>
#include <stdexcept>

#include "search/model/rates.h"
#include "simulator.h"

namespace crashbisect::search {
namespace {

Question line_question(int size) { return {{{size, 0, size - 1}}}; }

}  // namespace

TEST(Assess, TheBadEndComesFirstInEverySlot) {
  const Assessment assessment = assess(line_question(16), {}, {}, 3);
  EXPECT_EQ(assessment.next, std::vector<Position>(3, {15}));
  EXPECT_EQ(assessment.finding.status, Status::inconclusive);
  EXPECT_GT(assessment.trials_left, 0);
}

TEST(Assess, AnEndedBudgetGetsWhatIsKnown) {
  const Finding clean = assess(line_question(16), {{{15}, {.clean = 44}}}, {}, 0).finding;
  EXPECT_EQ(clean.status, Status::not_reproduced);
  EXPECT_EQ(clean.excluded_rate, rate_excluded_by(44, 0.99));

  const Assessment halfway =
      assess(line_question(16), {{{6}, {.clean = 30}}, {{9}, {.hits = 9}}, {{15}, {.hits = 1}}}, {}, 0);
  EXPECT_FALSE(halfway.settled);
  EXPECT_THAT(halfway.next, testing::IsEmpty());
  EXPECT_EQ(halfway.finding.status, Status::inconclusive);
  EXPECT_EQ(halfway.finding.candidates, (std::vector<Position>{{7}, {8}, {9}}));
}

TEST(Assess, ThePosteriorCoversTheLineAndSumsToOne) {
  const Tallies tallies{{{4}, {.untestable = true}}, {{9}, {.hits = 1}}, {{15}, {.hits = 1}}};
  const auto posterior = assess(line_question(16), tallies, {}, 1).posterior;
  ASSERT_EQ(posterior.size(), 16);
  double sum = 0;
  for (int index = 0; index < 16; ++index) {
    EXPECT_EQ(posterior[index].first, Position{index});
    EXPECT_EQ(posterior[index].second > 0, index <= 9);
    sum += posterior[index].second;
  }
  EXPECT_NEAR(sum, 1, 1e-9);
}

TEST(Assess, CrowdedTrialsDontConfirm) {
  Tallies tallies{{{7}, {.clean = 500, .overlapped_a_build = 500}},
                  {{8}, {.hits = 20, .clean = 20}},
                  {{15}, {.hits = 1, .clean = 1}}};
  EXPECT_EQ(assess(line_question(16), tallies, {}, 1).next, std::vector<Position>{{7}});
  tallies[{7}].overlapped_a_build = 400;
  const Finding finding = assess(line_question(16), tallies, {}, 1).finding;
  EXPECT_TRUE(found_at(finding, 8));
  EXPECT_EQ(finding.excluded_rate, rate_excluded_by(100, 0.99));
}

TEST(Assess, OneHitReopensAPointHoweverCleanItWas) {
  const Tallies tallies{{{7}, {.hits = 1, .clean = 400}}, {{8}, {.hits = 20}}, {{15}, {.hits = 1}}};
  const Assessment assessment = assess(line_question(16), tallies, {}, 1);
  EXPECT_FALSE(assessment.settled);
  EXPECT_LT(assessment.next.at(0), Position{7});
}

TEST(Assess, ABatchForASureCrashIsSpreadAndMindsRunningTrials) {
  Tallies tallies{{{127}, {.hits = 10}}};
  const std::vector<Position> batch = assess(line_question(128), tallies, {}, 7).next;
  EXPECT_GE(std::set(batch.begin(), batch.end()).size(), 6);
  tallies[batch.at(0)].running = 1;
  EXPECT_NE(assess(line_question(128), tallies, {}, 1).next.at(0), batch[0]);
}

TEST(Assess, NothingIsStartedThatRunningTrialsWillMakeNeedless) {
  const Assessment assessment = assess(line_question(16), {{{15}, {.clean = 457, .running = 1}}}, {}, 4);
  EXPECT_EQ(assessment.next.size(), 1);
}

TEST(Assess, LikelyPointsLieOnBothSidesOfTheProbe) {
  const Assessment assessment = assess(line_question(128), {{{127}, {.hits = 10}}}, {}, 1);
  ASSERT_EQ(assessment.likely.size(), 2);
  EXPECT_NE(assessment.likely[0] < assessment.next.at(0), assessment.likely[1] < assessment.next.at(0));
}

TEST(Assess, ABuiltNeighbourIsPreferredAndFewPointsArePriced) {
  const Tallies tallies{{{9999}, {.hits = 10}}};
  const int best = assess(line_question(10000), tallies, {}, 1).next.at(0)[0];
  int priced = 0;
  const Costs costs = [&](const Position& position) {
    ++priced;
    return Cost{1, position[0] == best + 1 ? 0.0 : 60.0};
  };
  EXPECT_EQ(assess(line_question(10000), tallies, costs, 1).next.at(0), Position{best + 1});
  EXPECT_LT(priced, 20);
}

TEST(Assess, HugeCountsStayFinite) {
  const Tallies tallies{
      {{7}, {.clean = 1000000}}, {{8}, {.hits = 1000000}}, {{15}, {.hits = 10, .clean = 1000000}}};
  const Finding finding = assess(line_question(16), tallies, {}, 1).finding;
  EXPECT_TRUE(found_at(finding, 8));
  EXPECT_GE(finding.confidence, 0.99);
}

TEST(Assess, AMalformedQuestionIsRefused) {
  EXPECT_THROW(assess({{{4, 3, 1}}}, {}, {}, 1), std::logic_error);
  EXPECT_THROW(assess({{{4, 0, 4}}}, {}, {}, 1), std::logic_error);
  EXPECT_THROW(assess({{{4, 0, 3}}, 1.0}, {}, {}, 1), std::logic_error);
  EXPECT_THROW(assess(line_question(4), {{{1, 1}, {}}}, {}, 1), std::logic_error);
}

}  // namespace crashbisect::search

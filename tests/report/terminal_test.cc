#include "records.h"

namespace crashbisect::report {
namespace {

TEST(Terminal, ShowsTheTableTheBugAndTheAnswer) {
  auto record = found_record();
  record.summary.cells.insert(record.summary.cells.begin() + 1,
                              unbuildable_cell(at_version("1.0.1"), "no wheel"));
  EXPECT_EQ(render_terminal(record, Colour::off), R"(spin: 120 trials in 42s, traced, 2 at a time (run r1)
Held constant: param.size=32

  widget   hits  rate (95%)
  1.0      0/10  0% to 30%
  1.0.1       -  unbuildable: no wheel
  1.1      0/50  under 8.9%  <- last good
  1.2      9/40  11% to 30%  <- first bad
  1.4     12/20  30% to 75%

The bug:
    21  SIGSEGV in widget::spin (libwidget.so)

To avoid it for now: widget<1.2.
First bad: widget 1.2. Last good: widget 1.1. Confidence 99.3%.
widget 1.1 passed only 50 runs, so it could still crash now and then.
To confirm the answer: crashbisect resume r1 --exclude-rate 0.05.
)");
}

TEST(Terminal, ColourIsOnlyThereWhenAskedFor) {
  const auto coloured = render_terminal(found_record(), Colour::on);
  EXPECT_THAT(coloured, has_all("\033[1m"));
  EXPECT_EQ(printable(coloured), render_terminal(found_record(), Colour::off));
}

TEST(Terminal, ConfidenceIsNeverRoundedUp) {
  auto record = found_record();
  for (const auto& [confidence, text] :
       {std::pair{0.98999, "98.9%"}, {0.99, "99%"}, {0.99999, "99.9%"}, {1.0, "99.9%"}}) {
    record.summary.answer->confidence = confidence;
    EXPECT_THAT(terminal_words(record), has_all(std::string("Confidence ") + text));
  }
}

TEST(Terminal, AFixAndAWindowAreNamed) {
  auto record = found_record();
  auto& answer = *record.summary.answer;
  answer.last_bad = at_version("1.3");
  answer.first_fixed = at_version("1.4");
  EXPECT_EQ(finding_title(record), "spin: SIGSEGV since widget 1.2, fixed in widget 1.4");
  answer.first_bad = answer.last_good = std::nullopt;
  EXPECT_EQ(finding_title(record), "spin: SIGSEGV fixed in widget 1.4");
  EXPECT_THAT(terminal_words(record),
              has_all("First fixed: widget 1.4. Last bad: widget 1.3.", "widget 1.4 passed only"));
}

TEST(Terminal, AGoodEndThatHitsIsNeverCalledGood) {
  auto record = found_record();
  auto& answer = *record.summary.answer;
  answer.last_good.reset();
  answer.rises = {{at_version("1.2"), 0.05, 0.5}};
  EXPECT_THAT(terminal_words(record), has_all("The rate rises at widget 1.2", "from about 5% to about 50%"));
  EXPECT_THAT(lower(terminal_words(record)), has_none("last good", "first bad", "exclude"));
}

TEST(Terminal, EachStatusHasItsOwnWords) {
  auto record = found_record();
  for (const auto& [status, words] :
       {std::pair{Status::range, "It is at widget 1.2 or widget 1.3."},
        {Status::not_reproduced, "Not reproduced. The trials exclude a rate of 3%"},
        {Status::no_boundary, "the good end hits too"},
        {Status::inconclusive, "Still possible: widget 1.2 or widget 1.3."}}) {
    record.summary.answer =
        Answer{.status = status, .candidates = {at_version("1.2"), at_version("1.3")}, .excluded_rate = 0.03};
    EXPECT_THAT(terminal_words(record), has_all(words));
    EXPECT_THAT(lower(terminal_words(record)), has_none("first bad"));
  }
}

TEST(Terminal, WhatQualifiesAnAnswerIsSaid) {
  auto record = found_record();
  auto& answer = *record.summary.answer;
  answer.culprits = {"widget", "param.size"};
  answer.moved = {{"numpy", "1.21", "1.22"}};
  answer.guilty_commit = Commit{"0123456789abcdef", "Spin faster", "2022-01-02"};
  answer.alternative = Alternative{at_version("1.1"), {"s2"}};
  answer.still_in_latest = true;
  record.summary.stand_ins = {"CPUs stood in for TPUs."};
  record.plan.notes = record.summary.notes = {make_note(NoteKind::quoted, "The index has no dates.")};
  EXPECT_THAT(terminal_words(record),
              has_all("First bad: widget 1.2, param.size=32.", "It takes widget and param.size",
                      "numpy 1.21 -> 1.22", "0123456789ab of 2022-01-02: Spin faster",
                      "are the same bug, the edge is at widget 1.1", "latest release still hits",
                      "Stand-in: CPUs stood in for TPUs. Note: The index has no dates."));
  const std::string text = render_terminal(record, Colour::off);
  const std::string answer_lines = text.substr(text.rfind("\n\n") + 2);
  EXPECT_TRUE(answer_lines.starts_with("To avoid it")) << text;
  EXPECT_LE(std::ranges::count(answer_lines, '\n'), 5) << text;
}

TEST(Terminal, OtherFailuresAreKeptApartFromTheBug) {
  auto record = found_record();
  record.summary.signatures.push_back(crash_signature("s2", "SIGABRT", Match::provisional, 2));
  record.summary.signatures.push_back(crash_signature("s3", "SIGILL", Match::other, 1));
  record.summary.cells[2].outcomes = {{Outcome::pass, 28}, {Outcome::crash, 10}, {Outcome::error, 2}};
  EXPECT_THAT(terminal_words(record), has_all("ends in 2 ways", "2* SIGABRT", "* provisional",
                                              "1 other crash, 2 error", "not counted as hits: 1 SIGILL"));
}

TEST(Terminal, ARunWithoutHitsGivesABoundAndOneWithoutVerdictsGivesNone) {
  auto record = matrix_record();
  record.summary.signatures.clear();
  record.summary.cells.resize(2);
  EXPECT_THAT(terminal_words(record),
              has_all("No hit in 60 clean trials. That excludes a rate above 30% at each"));
  record.summary.cells = {
      unbuildable_cell(at_version("1.0"), std::string(50, 'x') + " " + std::string(50, 'y'))};
  EXPECT_THAT(terminal_words(record), has_all("says nothing about the bug", std::string(50, 'y')));
  EXPECT_THAT(terminal_words(record), has_none("0/1", "excludes"));
}

TEST(Terminal, TrialsThatComparedAmplifiersAreNoPartOfTheBound) {
  auto record = matrix_record();
  record.summary.signatures.clear();
  record.summary.cells.resize(2);
  Cell compared = record.summary.cells[0];
  compared.conditions.delays = "free";
  compared.trials = 2;
  compared.outcomes = {{Outcome::pass, 2}};
  compared.rate = {0, 0.85};
  record.summary.cells.push_back(compared);
  EXPECT_THAT(terminal_words(record),
              has_all("No hit in 60 clean trials. That excludes a rate above 30% at each"));
}

TEST(Terminal, UntriedReleasesAreNamedOnlyBetweenThoseThatCrashOnEveryCulprit) {
  const auto at = [](const std::string& widget, const std::string& gadget) {
    Point point = at_version(widget);
    point["gadget"] = gadget;
    return point;
  };
  auto record = found_record();
  record.summary.axes.push_back({"gadget", {"7.0", "7.1", "7.2", "7.3", "7.4"}});
  record.plan.bad = at("1.4", "7.3");
  Answer& answer = *record.summary.answer;
  answer.culprits = {"widget", "gadget"};
  answer.first_bad = at("1.2", "7.1");
  answer.last_bad = at("1.4", "7.1");
  answer.never_tried = {at("1.3", "7.1"), at("1.2", "7.2"), at("1.2", "7.4")};
  EXPECT_THAT(terminal_words(record), has_all("between releases that crash", "widget 1.3", "gadget 7.2"));
  EXPECT_THAT(terminal_words(record), has_none("gadget 7.4"));
}

TEST(Terminal, AWaitNamesTheHolderOnlyIfItIsKnown) {
  auto record = matrix_record();
  const auto stack = [](const std::string& role, const std::string& thread) {
    return RoleStack{.role = role, .thread = {.id = thread}, .lock = "mutex"};
  };
  record.summary.findings.explanation =
      Explanation{.kind = FaultKind::deadlock,
                  .seen = 1,
                  .stacks = {stack("waits", "7"), stack("waits", "8"), stack("holds", "7")}};
  EXPECT_THAT(terminal_words(record), has_all("Thread 7 waits for", "which thread 7 holds"));
  EXPECT_THAT(terminal_words(record), has_none("thread 8 holds"));
}

TEST(Terminal, AnUnfinishedRunSaysHowToGoOn) {
  auto record = matrix_record();
  record.summary.state = RunState::unfinished;
  EXPECT_THAT(terminal_words(record), has_all("crashbisect resume r1"));
  EXPECT_EQ(finding_title(record), "spin: SIGSEGV in 12 of 20 trials with widget 1.4 (unfinished)");
}

TEST(Terminal, ACellUnderOtherConditionsIsMarkedAndIsNoSideOfTheAnswer) {
  auto record = found_record();
  auto untraced = counted_cell(at_version("1.2"), 10, 10);
  untraced.conditions.traced = false;
  record.summary.cells.insert(record.summary.cells.begin() + 3, untraced);
  EXPECT_THAT(terminal_words(record), has_all("30% <- first bad 1.2 10/10 50% to 100% not traced 1.4"));
  EXPECT_THAT(render_report(record, ReportFormat::markdown), has_all("| Fails | `widget 1.2` | 9 of 40 |"));
}

TEST(Terminal, HundredsOfCellsFoldAroundTheEdge) {
  auto record = matrix_record();
  record.summary.cells.clear();
  for (int i = 0; i < 400; ++i) {
    record.summary.cells.push_back(counted_cell(at_version("1." + std::to_string(i)), i < 250 ? 0 : 5, 10));
  }
  EXPECT_LT(split_lines(render_terminal(record, Colour::off)).size(), 55U);
  EXPECT_THAT(terminal_words(record),
              has_all("248 more, none with hits 1.249 0/10", "1.250 5/10", "1.399 5/10"));
}

TEST(Terminal, FortyAxesAreShownAsChangesFromAnEnd) {
  auto record = found_record();
  Point good, bad;
  for (int i = 10; i < 50; ++i) {
    good[AxisId("package" + std::to_string(i))] = "1";
    bad[AxisId("package" + std::to_string(i))] = "2";
  }
  auto edge = good;
  edge["package33"] = "2";
  record.plan.good = good;
  record.plan.bad = bad;
  record.summary.axes = {{"package10", {"1", "2"}}};
  record.summary.cells = {counted_cell(good, 0, 40), counted_cell(edge, 5, 9), counted_cell(bad, 5, 9)};
  record.summary.answer =
      Answer{.status = Status::found, .culprits = {"package33"}, .last_good = good, .first_bad = edge};
  EXPECT_THAT(terminal_words(record),
              has_all("good end with package33 2 5/9", "bad end 5/9", "First bad: package33 2."));
  for (const auto& line : split_lines(render_terminal(record, Colour::off)))
    EXPECT_LE(line.size(), 100U) << line;
}

TEST(Reports, AnEmptyRecordRendersEverywhere) {
  EXPECT_THAT(terminal_words({}), has_all("No trial was a hit or clean"));
  for (const auto format : all_formats)
    EXPECT_THAT(render_report({}, format), has_all("no trial was a hit or clean"));
}

TEST(Terminal, ACaughtCrashShowsItsStack) {
  EXPECT_THAT(terminal_words(matrix_record()),
              has_all("widget::spin (libwidget.so+0x1a2b)", "main (repro.py:7)"));
}

}  // namespace
}  // namespace crashbisect::report

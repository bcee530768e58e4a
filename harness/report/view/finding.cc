#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "model/sides.h"
#include "report/view/escape.h"
#include "report/view/labels.h"
#include "report/view/overview.h"
#include "report/view/view.h"

namespace crashbisect::report {
namespace {

constexpr size_t most_in_a_sentence = 8;

// "SIGSEGV or SIGABRT", "hang".
std::string short_crash_name(const Summary& summary) {
  std::vector<std::string> names;
  for (const auto& signature : summary.signatures) {
    const auto& event = signature.event;
    auto name = std::string(outcome_name(event.kind));
    if (!event.exception.empty()) name = cut_to(event.exception, 40);
    if (event.kind == Outcome::crash && !event.signal.empty()) name = event.signal;
    if (counts_as_target(signature) && std::find(names.begin(), names.end(), name) == names.end()) {
      names.push_back(name);
    }
  }
  return names.empty() || names.size() > 3 ? "crash" : in_words(names, "or", 3);
}

std::string literals_in_words(std::vector<std::string> items, const std::string& conjunction) {
  for (auto& item : items) item = as_literal(item);
  return in_words(items, conjunction, most_in_a_sentence);
}

// Names the points of an answer by the culprits alone, where those tell them apart.
class AnswerLabels {
 public:
  AnswerLabels(const RunRecord& record, const Answer& answer) : labels_(record), culprits_(answer.culprits) {
    for (const auto& axis : labels_.varying()) {
      const bool listed = std::find(culprits_.begin(), culprits_.end(), axis) != culprits_.end();
      if (axis.kind() == AxisKind::commit && !listed && !culprits_.empty()) culprits_.push_back(axis);
    }
  }

  [[nodiscard]] std::string one(const std::optional<Point>& point) const {
    if (!point) return {};
    const auto settings = setting_labels(*point, culprits_);
    return settings.empty() ? labels_.label(*point) : in_words(settings, "", most_in_a_sentence);
  }

  [[nodiscard]] std::string many(const std::vector<Point>& points, const std::string& conjunction) const {
    std::vector<std::string> names;
    for (const auto& point : points) names.push_back(one(point));
    if (std::set(names.begin(), names.end()).size() < names.size()) {
      for (size_t i = 0; i < points.size(); ++i) names[i] = labels_.label(points[i]);
    }
    for (auto& name : names) {
      if (names.size() > 1 && contains(name, ", ")) name = "(" + name + ")";
    }
    return literals_in_words(names, conjunction);
  }

 private:
  PointLabels labels_;
  std::vector<AxisId> culprits_;
};

void add_edge(View& view, const Answer& answer, const AnswerLabels& labels) {
  view.flag(replace_all(status_name(answer.status), "-", "_"), true)
      .set("confidence", confidence_label(answer.confidence))
      .set("last_good", labels.one(answer.last_good))
      .set("first_bad", labels.one(answer.first_bad))
      .set("last_bad", labels.one(answer.last_bad))
      .set("first_fixed", labels.one(answer.first_fixed))
      .flag("still_in_latest", answer.still_in_latest)
      .flag("seeks_fix", !answer.first_bad && !answer.last_good && (answer.last_bad || answer.first_fixed))
      .set("candidates", labels.many(answer.candidates, "or"))
      .set("candidate_count", count_of(std::ssize(answer.candidates), "candidate"))
      .set("form_changes", labels.many(answer.form_changes, "and"))
      .flag("confirmed", answer.confirmed)
      .set("pins", literals_in_words(answer.pins, "or"));
  if (answer.culprits.size() > 1) view.set("culprits", literals_in_words(names_of(answer.culprits), "and"));
  if (answer.excluded_rate) view.set("excluded_rate", bound_label(*answer.excluded_rate));
}

// The points that the answer calls bad, or doubts, without having tried them.
std::vector<Point> untried_within_window(const RunRecord& record) {
  const Answer& answer = *record.summary.answer;
  if (answer.culprits.empty() || !answer.first_bad || !answer.last_bad) return {};
  std::vector<Point> points = answer.never_tried;
  for (const Axis& axis : record.summary.axes) {
    if (std::ranges::count(answer.culprits, axis.id) == 0) continue;
    const auto place = [&](const Point& point) {
      return std::ranges::find(axis.values, value_at(point, axis.id));
    };
    // The fix is looked for along the first culprit only.
    const Point& last = axis.id == answer.culprits[0] ? *answer.last_bad : record.plan.bad;
    std::erase_if(points, [&](const Point& point) {
      return place(point) < place(*answer.first_bad) || place(point) > place(last);
    });
  }
  return points;
}

void add_confirmation(View& view, const RunRecord& record, const AnswerLabels& labels) {
  const Summary& summary = record.summary;
  const Answer& answer = *summary.answer;
  std::vector<int> passes;
  for (const std::optional<Point>& side : {answer.last_good, answer.first_fixed}) {
    if (!side || !answer.excluded_rate) continue;
    const Cell* cell = plain_cell(summary, *side);
    passes.push_back(cell != nullptr ? passes_of(*cell) : 0);
    view.add("safe_sides",
             View().set("point", labels.one(side)).set("passes", count_of(passes.back(), "run")));
  }
  if (passes.size() > 1 && answer.confirmed)
    view.set("both_sides", count_of(std::ranges::min(passes), "run"));
  const Cell* latest = answer.latest ? plain_cell(summary, *answer.latest) : nullptr;
  if (latest != nullptr && has_verdict(*latest) && (answer.latest != answer.first_fixed)) {
    view.set("latest", labels.one(answer.latest))
        .flag("latest_hits", latest->hits > 0)
        .set("latest_count", hits_label(*latest));
  }
  if (answer.confirmed && answer.culprits == std::vector<AxisId>{"python"})
    view.set("safe_python", labels.one(answer.first_fixed ? answer.first_fixed : answer.last_good));
  view.set("never_tried", labels.many(untried_within_window(record), "and"));
  if (answer.edge_known && answer.confirmed) {
    view.set("edge_trials", count_of(answer.edge_known->trials, "trial"))
        .set("edge_time", format_duration(answer.edge_known->seconds))
        .number("more_trials", summary.trials - answer.edge_known->trials)
        .set("more_time", format_duration(summary.seconds - answer.edge_known->seconds));
  }
}

void add_suspects(View& view, const Answer& answer, const AnswerLabels& labels) {
  std::vector<std::string> moves;
  for (const auto& move : answer.moved) moves.push_back(move.package + " " + move.from + " -> " + move.to);
  view.set("moved", literals_in_words(moves, "and"));
  for (const auto& rise : answer.rises) {
    view.add("rises", View()
                          .set("at", labels.one(rise.at))
                          .set("from", format_percent(rise.from))
                          .set("to", format_percent(rise.to)));
  }
  if (const auto& commit = answer.guilty_commit) {
    view.set("commit", commit->id.substr(0, 12))
        .set("subject", cut_to(commit->subject, 100))
        .set("date", commit->date.substr(0, 10));
  } else if (!answer.commits.empty()) {
    view.set("commit_count", count_of(std::ssize(answer.commits), "commit"));
  }
  if (answer.alternative) {
    view.set("alternative", labels.one(answer.alternative->edge))
        .set("alternative_signatures", literals_in_words(answer.alternative->signatures, "and"));
  }
}

void add_counts(View& view, const RunRecord& record) {
  std::set<Point> points;
  std::set<Point> hitting;
  std::set<Point> telling;
  int passes = 0;
  double bound = 0;
  const std::string usual_amplifier = amplifier_label(usual_conditions(record.summary));
  for (const auto& cell : record.summary.cells) {
    points.insert(cell.point);
    if (cell.hits > 0) hitting.insert(cell.point);
    if (!has_verdict(cell)) continue;
    telling.insert(cell.point);
    // The few trials that compared amplifiers are no measure of the job.
    if (amplifier_label(cell.conditions) != usual_amplifier) continue;
    passes += passes_of(cell);
    bound = std::max(bound, cell.rate.high);
  }
  view.flag("learnt", !telling.empty())
      .flag("several_points", points.size() > 1)
      .flag("watched", !record.summary.findings.ranks.empty())
      .number("points", std::ssize(points))
      .number("hitting", std::ssize(hitting))
      .set("clean_trials", count_of(passes, "clean trial"))
      .set("bound", bound_label(bound));
  if (telling.size() < points.size())
    view.set("silent", count_of(std::ssize(points) - std::ssize(telling), "point"));
  const PointLabels labels(record);
  const auto sides = sides_of(record);
  if (sides.bad != nullptr) {
    view.set("worst", hits_label(*sides.bad))
        .set("worst_at", sides.bad->point.empty() ? "" : labels.label(sides.bad->point))
        .set("worst_rate", interval_label(sides.bad->rate));
  }
}

}  // namespace

FindingText finding_of(const RunRecord& record) {
  const auto& summary = record.summary;
  View view;
  view.set("name", cut_to(record.plan.recipe.name, 60))
      .set("run", record.plan.id)
      .set("crash", short_crash_name(summary))
      .flag("unfinished", summary.state == RunState::unfinished)
      .flag("budget_left", summary.state == RunState::finished && !summary.budget_spent)
      .flag("stand_in", !summary.stand_ins.empty() || !record.plan.recipe.stand_in.empty());
  add_counts(view, record);
  // If no trial was a hit or clean, say that instead of the search's status.
  if (summary.answer && !view.texts["learnt"].empty()) {
    const AnswerLabels labels(record, *summary.answer);
    view.flag("answered", true);
    add_edge(view, *summary.answer, labels);
    add_suspects(view, *summary.answer, labels);
    add_confirmation(view, record, labels);
  }
  const auto verdict = render_prose("verdict.txt", view);
  invariant(!verdict.empty(), "every run has a verdict");
  return {join(render_prose("title.txt", view), " "), join(render_prose("advice.txt", view), " "),
          join(verdict, " "), render_prose("details.txt", view)};
}

}  // namespace crashbisect::report

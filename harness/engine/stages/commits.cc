#include "engine/stages/commits.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "env/history.h"

namespace crashbisect::engine {
namespace {

// The earlier and the later side of an edge.
std::pair<Point, Point> sides_in_order(const Answer& answer) {
  if (answer.first_bad) return {*answer.last_good, *answer.first_bad};
  return {*answer.last_bad, *answer.first_fixed};
}

// Puts a line's new commits just before its last one, which is their merge.
void add_to_axis(std::vector<Axis>& axes, const Axis& line) {
  auto axis = std::ranges::find(axes, line.id, &Axis::id);
  if (axis == axes.end()) axis = axes.insert(axes.end(), {line.id, {}});
  const std::set<std::string> known(axis->values.begin(), axis->values.end());
  std::vector<std::string> added;
  std::ranges::copy_if(line.values, std::back_inserter(added),
                       [&](const auto& id) { return !known.contains(id); });
  axis->values.insert(std::ranges::find(axis->values, line.values.back()), added.begin(), added.end());
}

// Replaces the answer with the edge along `line`. Returns whether that edge is a single commit.
bool search_line(Scheduler& scheduler, Conclusion& conclusion, const std::string& package,
                 const std::vector<Commit>& line) {
  const Answer before = *conclusion.answer;
  const Axis axis = commit_axis(package, line);
  Point good = *bad_side(before);
  good.erase(AxisId(package));
  Point bad = good;
  good[axis.id] = before.first_bad ? axis.values.front() : axis.values.back();
  bad[axis.id] = before.first_bad ? axis.values.back() : axis.values.front();
  Settings settings = scheduler.plan().settings;
  settings.window = false;
  const Space space({axis}, good, bad, settings);
  add_to_axis(conclusion.added_axes, axis);

  Conclusion deeper = conclusion;
  conclude(deeper, space, find_edge(scheduler, space, conclusion.conditions));
  Answer& answer = *deeper.answer;
  if (deeper.complete && (!has_edge(answer) || !clean_side(answer))) {
    conclusion.notes.push_back(
        fmt::format("Built from source, the commits {:.12} to {:.12} show no edge ({}).", axis.values.front(),
                    axis.values.back(), status_name(answer.status)));
    return false;
  }
  // The edge is known to be there, whatever these trials have shown so far.
  if (!deeper.complete) answer.status = Status::inconclusive;
  answer.confidence = std::min(answer.confidence, before.confidence);
  answer.pins = before.pins;
  answer.commits = before.commits;
  conclusion = std::move(deeper);
  return conclusion.answer->status == Status::found;
}

void enter_merges(Scheduler& scheduler, Conclusion& conclusion, const std::string& package,
                  const Repository& repository) {
  const std::string& cache = scheduler.plan().settings.cache;
  for (std::string entered;;) {
    const auto [earlier, later] = sides_in_order(*conclusion.answer);
    const std::string guilty = later.at(AxisId::commits_of(package));
    conclusion.answer->guilty_commit = env::commit_of_revision(repository, guilty, cache);

    if (guilty == entered) {
      conclusion.notes.emplace_back(
          "The merge itself makes the difference: neither of its parents does alone.");
      return;
    }
    const std::vector<Commit> branch =
        env::merged_line(repository, guilty, cache, earlier.at(AxisId::commits_of(package)));
    if (branch.empty() || !search_line(scheduler, conclusion, package, branch)) return;
    entered = guilty;
  }
}

}  // namespace

Axis commit_axis(const std::string& package, const std::vector<Commit>& line) {
  Axis axis{.id = AxisId::commits_of(package)};
  for (const Commit& commit : line) axis.values.push_back(commit.id);
  return axis;
}

void trace_to_commits(Scheduler& scheduler, Conclusion& conclusion) {
  const Plan& plan = scheduler.plan();
  Answer& answer = *conclusion.answer;
  const auto culprit = std::ranges::find_if(answer.culprits, [&](const AxisId& axis) {
    return axis.shapes_environment() && plan.recipe.repos.contains(axis.subject());
  });
  if (!has_edge(answer) || !clean_side(answer) || culprit == answer.culprits.end()) {
    if (plan.settings.commits && has_edge(answer)) {
      conclusion.notes.emplace_back(
          "No commits were searched: that takes a clean side, and a repository for a culprit.");
    }
    return;
  }
  const std::string package = culprit->subject();
  const Repository& repository = plan.recipe.repos.at(package);
  if (culprit->kind() == AxisKind::commit) {
    if (answer.status == Status::found) enter_merges(scheduler, conclusion, package, repository);
    return;
  }

  // Listing may take a clone, which is no work for a run that is being stopped or only looked at.
  if (scheduler.closed() && !plan.settings.commits) return;
  const auto [earlier, later] = sides_in_order(answer);
  const std::string& cache = plan.settings.cache;
  std::vector<Commit> line;
  try {
    const std::string from = env::commit_of_release(repository, package, earlier.at(*culprit), cache).id;
    const std::string to = env::commit_of_release(repository, package, later.at(*culprit), cache).id;
    answer.commits = env::commits_between(repository, from, to, cache);
    if (plan.settings.commits) line = env::commit_line(repository, from, to, cache);
  } catch (const Error& error) {
    if (plan.settings.commits && !scheduler.closed()) throw;
    conclusion.notes.push_back(fmt::format("The commits of the edge could not be listed: {}", error.what()));
  }
  if (line.size() < 2) return;
  conclusion.notes.push_back(fmt::format("Among releases, the edge is between {} {} and {}.", package,
                                         earlier.at(*culprit), later.at(*culprit)));
  if (search_line(scheduler, conclusion, package, line))
    enter_merges(scheduler, conclusion, package, repository);
}

}  // namespace crashbisect::engine

#include "model/sides.h"

#include <algorithm>
#include <cstdlib>
#include <set>
#include <tuple>

#include "base/text.h"
#include "model/launch.h"

namespace crashbisect::inline model {
namespace {

// Of the cells that `fit`, the first with the highest `score`.
template <typename Fits, typename Score>
const Cell* best_cell(const Summary& summary, Fits fits, Score score) {
  const Cell* best = nullptr;
  for (const auto& cell : summary.cells) {
    if (fits(cell) && (best == nullptr || score(*best) < score(cell))) best = &cell;
  }
  return best;
}

// It has the answer's own conditions.
bool first_of_its_point(const Summary& summary, const Cell& cell) {
  return &cell == summary.cells.data() || (&cell - 1)->point != cell.point;
}

const Cell* bad_cell(const Summary& summary, const std::optional<Point>& edge) {
  return best_cell(
      summary, [](const Cell& cell) { return cell.hits > 0; },
      [&](const Cell& cell) {
        const bool at_edge = cell.point == edge;
        return std::tuple(at_edge, at_edge && first_of_its_point(summary, cell), cell.hits, -cell.trials);
      });
}

const Cell* control_cell(const RunRecord& record, const Cell* bad, const std::optional<Point>& edge) {
  const auto& cells = record.summary.cells;
  const auto axes_apart = [](const Point& a, const Point& b) {
    std::set<AxisId> axes;
    for (const auto& [one, other] : {std::pair(&a, &b), std::pair(&b, &a)}) {
      for (const auto& [axis, value] : *one) {
        if (!other->contains(axis) || other->at(axis) != value) axes.insert(axis);
      }
    }
    return std::ssize(axes);
  };
  const auto is_clean = [&](const Cell& cell) {
    const auto hit_here = [&](const Cell& other) { return other.hits > 0 && other.point == cell.point; };
    return passes_of(cell) > 0 && std::none_of(cells.begin(), cells.end(), hit_here);
  };
  return best_cell(record.summary, is_clean, [&](const Cell& cell) {
    const Cell& other = bad == nullptr ? cells.back() : *bad;
    return std::tuple(cell.point == edge, cell.conditions == other.conditions,
                      -axes_apart(cell.point, other.point), -std::abs(&cell - &other));
  });
}

}  // namespace

Sides sides_of(const RunRecord& record) {
  const auto answer = record.summary.answer.value_or(Answer{});
  const bool is_fix = !answer.first_bad && (answer.last_bad || answer.first_fixed);
  const Cell* bad = bad_cell(record.summary, is_fix ? answer.last_bad : answer.first_bad);
  return {bad, control_cell(record, bad, is_fix ? answer.first_fixed : answer.last_good)};
}

const Lock* lock_of(const Summary& summary, const Cell* cell) {
  if (cell == nullptr) return nullptr;
  const auto found = summary.locks.find(cell->lock);
  return found == summary.locks.end() ? nullptr : &found->second;
}

int passes_of(const Cell& cell) {
  const auto found = cell.outcomes.find(Outcome::pass);
  return found == cell.outcomes.end() ? 0 : found->second;
}

bool has_verdict(const Cell& cell) { return cell.hits > 0 || passes_of(cell) > 0; }

Conditions usual_conditions(const Summary& summary) {
  std::map<Conditions, long long> trials;
  for (const auto& cell : summary.cells) trials[cell.conditions] += cell.trials;
  const auto most = std::max_element(trials.begin(), trials.end(),
                                     [](const auto& a, const auto& b) { return a.second < b.second; });
  return most == trials.end() ? Conditions{} : most->first;
}

std::string role_of(const Summary& summary, const Cell& cell) {
  if (!summary.answer || !first_of_its_point(summary, cell)) return {};
  const auto& point = cell.point;
  const auto& answer = *summary.answer;
  const auto& candidates = answer.candidates;
  if (answer.status != Status::found) {
    return std::find(candidates.begin(), candidates.end(), point) == candidates.end() ? "" : "candidate";
  }
  std::vector<std::string> roles;
  if (answer.last_good == point) roles.emplace_back("last good");
  if (answer.first_bad == point) roles.emplace_back(answer.last_good ? "first bad" : "rate rises");
  if (answer.last_bad == point) roles.emplace_back("last bad");
  if (answer.first_fixed == point) roles.emplace_back("first fixed");
  return join(roles, ", ");
}

bool counts_as_target(const SignatureSummary& signature) { return signature.match != Match::other; }

const SignatureSummary* leading_signature(const Summary& summary) {
  const auto score = [](const SignatureSummary& signature) {
    return std::tuple(signature.match == Match::target, !signature.event.native_frames.empty(),
                      signature.count);
  };
  const SignatureSummary* best = nullptr;
  for (const auto& signature : summary.signatures) {
    if (counts_as_target(signature) && (best == nullptr || score(*best) < score(signature)))
      best = &signature;
  }
  return best;
}

const Cell* plain_cell(const Summary& summary, const Point& point) {
  return best_cell(
      summary, [&](const Cell& cell) { return cell.point == point; },
      [](const Cell& cell) { return amplifier_label(cell.conditions).empty() ? cell.trials : 0; });
}

}  // namespace crashbisect::inline model

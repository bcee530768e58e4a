#include "model/claims.h"

#include <algorithm>
#include <set>

#include "model/sides.h"

namespace crashbisect::inline model {
namespace {

std::optional<Evidence> evidence_at(const Summary& summary, const std::optional<Point>& point) {
  if (!point) return std::nullopt;
  const Cell* cell = plain_cell(summary, *point);
  return cell != nullptr ? Evidence{*point, cell->trials, cell->hits, passes_of(*cell)} : Evidence{*point};
}

// The candidates for the start come first, and end with the first point that hit.
void add_edges(const Summary& summary, std::vector<Claim>& claims) {
  const Answer& answer = *summary.answer;
  const std::vector<Point>& all = answer.candidates;
  const auto last_of_start = std::ranges::find(all, answer.first_bad);
  const bool has_end = answer.first_fixed || (answer.last_bad && !answer.first_bad);
  const auto split = last_of_start != all.end()   ? last_of_start + 1
                     : has_end || answer.last_bad ? all.begin()
                                                  : all.end();
  const bool is_range = answer.status == Status::range;
  Claim start{ClaimKind::starts,
              answer.culprits,
              evidence_at(summary, answer.first_bad),
              evidence_at(summary, answer.last_good),
              {all.begin(), split}};
  Claim end{ClaimKind::ends,
            answer.fix_axes.empty() ? answer.culprits : answer.fix_axes,
            evidence_at(summary, answer.last_bad),
            evidence_at(summary, answer.first_fixed),
            {split, all.end()}};
  start.axes.resize(start.axes.size() - answer.fix_axes.size());
  if (is_range && !start.candidates.empty()) start.kind = ClaimKind::starts_among;
  if (!start.clean && start.kind == ClaimKind::starts) start.kind = ClaimKind::rises;
  if (is_range && !end.candidates.empty()) end.kind = ClaimKind::ends_among;
  if (!end.clean && end.kind == ClaimKind::ends) end.kind = ClaimKind::falls;
  if (start.bad || !start.candidates.empty()) claims.push_back(start);
  if (has_end) claims.push_back(end);
  if (!has_end && end.bad && !answer.still_in_latest && end.axes.size() == 1)
    claims.push_back({ClaimKind::later_ones_broken, end.axes, end.bad});
  for (const Claim& edge : {start, end}) {
    if (edge.clean && answer.excluded_rate)
      claims.push_back({ClaimKind::clean_side, edge.axes, std::nullopt, edge.clean});
  }
}

ClaimKind kind_without_an_edge(const Summary& summary) {
  const Status status = summary.answer->status;
  if (status != Status::no_boundary)
    return status == Status::not_reproduced ? ClaimKind::not_reproduced : ClaimKind::undecided;
  std::set<Point> tested;
  for (const Cell& cell : summary.cells) {
    if (has_verdict(cell)) tested.insert(cell.point);
  }
  if (tested.size() > 1) return ClaimKind::both_ends_crash;
  return std::ranges::any_of(summary.combinations, has_verdict) ? ClaimKind::nothing_passes
                                                                : ClaimKind::only_one_point;
}

}  // namespace

std::vector<Claim> claims_of(const Summary& summary) {
  if (!summary.answer) return {};
  const Answer& answer = *summary.answer;
  std::vector<Claim> claims;
  if (answer.status == Status::found || answer.status == Status::range) {
    add_edges(summary, claims);
  } else {
    claims.push_back(
        {.kind = kind_without_an_edge(summary), .axes = answer.culprits, .candidates = answer.candidates});
  }
  const std::vector<AxisId>& axes = answer.fix_axes.empty() ? answer.culprits : answer.fix_axes;
  const std::optional<Evidence> newest =
      evidence_at(summary, answer.latest != answer.first_fixed ? answer.latest : std::nullopt);
  if (answer.still_in_latest || (newest && newest->hits > 0)) {
    claims.push_back({ClaimKind::newest_crashes, axes, newest && newest->hits > 0 ? newest : std::nullopt});
  } else if (newest && newest->passes > 0) {
    claims.push_back({newest->passes < newest->trials ? ClaimKind::newest_fails : ClaimKind::newest_passes,
                      axes, std::nullopt, newest});
  }
  return claims;
}

}  // namespace crashbisect::inline model

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "engine/stages/check.h"
#include "engine/stages/steps.h"

namespace crashbisect::engine {

void try_the_latest_first(const StageInput& input, const Space& space, const Edge& edge,
                          Conclusion& conclusion) {
  // This is early advice, which the search then confirms or withdraws, so less certainty will do.
  constexpr double confidence = 0.95;
  constexpr int most_broken_releases = 3;
  constexpr int hits_in_a_row = 4;
  const std::vector<search::Dimension>& dimensions = space.question().dimensions;
  const TrialSpec bad_end{space.bad(), *edge.rule.conditions};
  if (input.plan.diagnosis.run.empty() || !space.question().window || dimensions.size() != 1) return;
  const PointCount at_end = count_trials_at(input.history, bad_end, match_classes(input.history, edge.rule));
  if (at_end.hits() == 0) return;
  // A few more hits in a row show that the crash is frequent, and then a few passes say as much as thirty.
  if (at_end.hits() == at_end.trials && at_end.trials < hits_in_a_row) {
    TrialBatch batch{.activity = Activity::checking_the_latest_release,
                     .rule = edge.rule,
                     .width = bad_end.conditions.jobs};
    batch.trials.assign(std::clamp(hits_in_a_row - at_end.trials - input.outstanding(bad_end), 0,
                                   input.capacity.slots(batch.width)),
                        bad_end);
    conclusion.want(batch);
    return;
  }
  const int newest = dimensions[0].size - 1;
  const int enough = std::min(trials_to_tell_from(input, bad_end, edge.rule, confidence), 30);
  for (int index = newest; index > std::max(dimensions[0].bad, newest - most_broken_releases); --index) {
    const Check check = check_point(input, Activity::checking_the_latest_release,
                                    {space.point_at({index}), bad_end.conditions}, edge.rule, enough);
    conclusion.want(check.batch);
    const Axis& axis = space.axis(0);
    if (check.hit())
      conclusion.announcements.push_back(
          make_note(NoteKind::latest_crashes_too, axis.id, axis.values[index]));
    if (check.clean)
      conclusion.announcements.push_back(make_note(NoteKind::latest_seems_fine, axis.id, axis.values[index]));
    if (check.batch || check.hit() || check.clean) return;
  }
}

}  // namespace crashbisect::engine

// Tries a candidate in turn with the point that crashes. The candidate's passes count only up to the bad
// point's latest hit, since later ones might be owed to a change in the machine or the job's state.
#include <algorithm>
#include <cmath>
#include <vector>

#include "engine/history/safety.h"
#include "engine/stages/stages.h"
#include "search/model/rates.h"

namespace crashbisect::engine {
namespace {

// A crash that fell to 5% must be called fixed in under 1% of runs. Excluding 3% leaves a wide margin for
// that.
constexpr double usual_fixed_rate = 0.03;
// Where the crash is rare anyway, a fix must make it at least this many times rarer.
constexpr double least_improvement = 5;
// Of a sure crash, the bad point is tried once for this many trials of the candidate.
constexpr int longest_turn = 8;
// After this many other crashes or errors, more trials would only repeat them. Fewer crashes could still be
// endings of the bug that the bad point has yet to show.
constexpr int enough_other_crashes = 3;
constexpr int enough_errors = 20;
// The chance of giving up on a bad point that still crashes as often as it did.
constexpr double quiet_risk = 0.0001;

struct VerifiedPoint : SafetyTest {
  TrialSpec spec{};
  int weight = 1;  // how many trials of the candidate one of its own stands for
  int launched = 0;
  std::vector<bool> hits{};   // of each counted trial, in launch order
  std::vector<bool> clean{};  // the same

  [[nodiscard]] VerdictCount counts() const {
    return {count.trials, count.hits(), count.clean, count.other_crashes};
  }
};

VerifiedPoint verified_point(const StageInput& input, const TrialSpec& spec, const Matching& matching) {
  VerifiedPoint point{test_safety(input.history, spec, matching), spec};
  point.launched = input.outstanding(spec);
  const PointHistory* entry = input.history.find(spec);
  if (entry == nullptr) return point;
  point.launched += static_cast<int>(entry->counted.size());
  for (const CountedTrial& trial : entry->counted) {
    const OutcomeClass& ending = input.history.classes()[trial.outcome_class];
    const std::optional<Outcome> outcome = outcome_at(*entry, ending, matching);
    const bool hit = outcome && matching.matches[trial.outcome_class] != Match::other;
    point.hits.push_back(hit);
    point.clean.push_back(!hit && outcome == Outcome::pass && !trial.overlapped_a_build);
  }
  return point;
}

// The bad point first, then the candidate as the user runs it, and then, if it took an amplifier to see the
// crash, the candidate under that too.
std::vector<TrialSpec> verified_specs(const StageInput& input) {
  const Plan& plan = input.plan;
  const Conditions& earlier = plan.earlier.conditions;
  Conditions plain = input.conditions();
  plain.traced = plain.traced && earlier.traced;
  const Conditions amplified{plain.traced, plain.jobs, earlier.amplifier, earlier.delays, earlier.preloaded};
  std::vector<TrialSpec> specs{{plan.bad, amplified}, {plan.settings.verify.candidate, plain}};
  if (amplified != plain) specs.push_back({plan.settings.verify.candidate, amplified});
  return specs;
}

// How many of the bad point's trials there are up to its latest hit, and with it.
int trials_to_latest_hit(const VerifiedPoint& bad) {
  return static_cast<int>(bad.hits.rend() - std::find(bad.hits.rbegin(), bad.hits.rend(), true));
}

// The clean trials of a candidate that were launched before the bad point's latest hit.
int clean_before_latest_hit(const VerifiedPoint& candidate, const VerifiedPoint& bad) {
  const int before =
      std::clamp((trials_to_latest_hit(bad) - 1) * bad.weight, 0, static_cast<int>(candidate.clean.size()));
  return static_cast<int>(std::count(candidate.clean.begin(), candidate.clean.begin() + before, true));
}

// Whether the bad point has now gone without a hit for longer than its rate explains.
bool has_gone_quiet(const Plan& plan, const VerifiedPoint& bad) {
  const int until = trials_to_latest_hit(bad);
  const int since = static_cast<int>(bad.hits.size()) - until;
  const Settings& settings = plan.settings;
  // Without any hit, as many trials as would have shown the rarest crash that is looked for are enough.
  if (until == 0 && since >= search::trials_to_exclude(settings.min_rate, settings.confidence)) return true;
  const int hits = bad.count.hits() + plan.earlier.hits;
  const int trials = until + plan.earlier.trials;
  const auto unexplained_at = [&](double rate) {
    return std::pow(1 - std::max(rate, settings.min_rate), since) <= quiet_risk;
  };
  // The first test is implied by the second, and far cheaper.
  return hits > 0 && unexplained_at(1.0 * hits / trials) &&
         unexplained_at(search::rate_interval(hits, trials).low);
}

int clean_trials_needed(const Settings& settings, const VerifiedPoint& bad) {
  const double bad_rate = bad.count.trials > 0 ? 1.0 * bad.count.hits() / bad.count.trials : 1;
  const double usual =
      std::min(usual_fixed_rate, std::max(bad_rate / least_improvement, settings.min_rate / 2));
  return search::trials_to_exclude(settings.exclude_rate > 0 ? settings.exclude_rate : usual,
                                   settings.confidence);
}

// If both crashed alike, each hit would fall on the bad point with a chance of 1 in (1 + its weight).
bool hits_tell_them_apart(const Settings& settings, const VerifiedPoint& bad) {
  return std::pow(1.0 + bad.weight, -bad.count.hits()) <= 1 - settings.confidence;
}

// Fills in the status, or the obstacle; `unfinished` if more trials are needed.
void decide(Verdict& verdict, const StageInput& input, const std::vector<VerifiedPoint>& points) {
  const Settings& settings = input.plan.settings;
  const VerifiedPoint& bad = points.front();
  bool enough = hits_tell_them_apart(settings, bad);
  const VerifiedPoint* worst = &points[1];
  for (size_t i = 1; i < points.size(); ++i) {
    enough = enough && clean_before_latest_hit(points[i], bad) >= clean_trials_needed(settings, bad);
    if (points[i].objects() && (!worst->objects() || points[i].safety < worst->safety)) worst = &points[i];
  }
  // A crash can be told from the bug only once the bug has been seen.
  const bool knows_bug =
      bad.count.hits() > 0 || !input.plan.earlier.target.empty() || !input.plan.recipe.expect.empty();
  const bool quiet = has_gone_quiet(input.plan, bad);
  const bool ending = enough || quiet || bad.count.is_broken() || input.capacity.stopped;
  const bool fails_otherwise = worst->safety == Safety::crashes || worst->safety == Safety::fails;
  const bool is_plain =
      worst->count.other_crashes >= enough_other_crashes || worst->count.errors() >= enough_errors;
  if (fails_otherwise) verdict.detail = worst->failure;
  if (worst->safety == Safety::has_the_bug) {
    verdict.status = VerdictStatus::still_there;
  } else if (fails_otherwise && knows_bug && (ending || is_plain)) {
    verdict.status = VerdictStatus::other_crash;
  } else if (enough && !worst->objects()) {
    verdict.status = VerdictStatus::fixed;
  } else if (worst->safety == Safety::broken || bad.count.is_broken()) {
    const bool of_candidate = worst->safety == Safety::broken;
    verdict.obstacle = of_candidate ? VerdictObstacle::candidate_broken : VerdictObstacle::bad_point_broken;
    verdict.detail = (of_candidate ? *worst : bad).failure;
  } else {
    verdict.obstacle = quiet ? VerdictObstacle::bad_point_quiet : VerdictObstacle::unfinished;
  }
  const int clean = clean_before_latest_hit(points[1], bad);
  if (clean > 0 && !worst->objects())
    verdict.excluded_rate = search::rate_excluded_by(clean, settings.confidence);
}

// Whichever point is furthest behind goes next, so that a trial's place in its point's order tells when it
// ran.
std::vector<TrialSpec> next_in_turn(const StageInput& input, std::vector<VerifiedPoint> points) {
  std::vector<TrialSpec> trials;
  while (std::ssize(trials) < input.capacity.slots(input.plan.settings.jobs)) {
    VerifiedPoint& next = *std::ranges::min_element(
        points, {}, [](const VerifiedPoint& point) { return point.launched * point.weight; });
    const EnvironmentState state = input.capacity.state(next.spec.point);
    if (state == EnvironmentState::ready ||
        (state != EnvironmentState::building && input.outstanding(next.spec) == 0))
      trials.push_back(next.spec);
    if (state != EnvironmentState::ready) break;
    ++next.launched;
  }
  return trials;
}

}  // namespace

Conclusion verify(const StageInput& input) {
  const Plan& plan = input.plan;
  const std::vector<TrialSpec> specs = verified_specs(input);
  const Target target =
      without_lookalikes(input.history, with_endings_at(input.history, specs.front(), known_target(plan)));
  const Matching matching = match_classes(input.history, target);
  std::vector<VerifiedPoint> points;
  for (const TrialSpec& spec : specs) points.push_back(verified_point(input, spec, matching));
  const EarlierRun& earlier = plan.earlier;
  const double known_rate = earlier.hits > 0 ? search::rate_interval(earlier.hits, earlier.trials).low : 0;
  points.front().weight = std::clamp(static_cast<int>(std::ceil(known_rate * longest_turn)), 1, longest_turn);
  Verdict verdict{.label = plan.settings.verify.label,
                  .candidate = plan.settings.verify.candidate,
                  .bad = plan.bad,
                  .at_candidate = points[1].counts(),
                  .at_amplified_candidate = points.size() > 2 ? points[2].counts() : VerdictCount{},
                  .at_bad = points[0].counts(),
                  .amplified = points.size() > 2,
                  .confidence = plan.settings.confidence};
  decide(verdict, input, points);

  Conclusion conclusion{
      .findings = {.verdict = verdict}, .targets = {target}, .conditions = points[1].spec.conditions};
  TrialBatch batch{.activity = Activity::verifying,
                   .target = target,
                   .width = plan.settings.jobs,
                   .likely = {verdict.candidate}};
  if (verdict.obstacle == VerdictObstacle::unfinished) {
    const int missing = std::max(1, clean_trials_needed(plan.settings, points[0]) - points[1].count.clean);
    batch.trials = next_in_turn(input, points);
    batch.trials_left = missing * (static_cast<double>(points.size()) - 1 + 1.0 / points[0].weight);
    conclusion.want(batch);
  }
  // A trial of the candidate that is still running may yet hit.
  const bool waits = std::any_of(points.begin() + 1, points.end(), [&](const VerifiedPoint& point) {
    return input.outstanding(point.spec) > 0;
  });
  if (verdict.status == VerdictStatus::fixed && waits && !input.capacity.stopped) conclusion.want(batch);
  return conclusion;
}

}  // namespace crashbisect::engine

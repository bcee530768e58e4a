// The stage of `reduce`. It replays its decisions from the history: each is a sequential test that reads one
// spec's trials in launch order and stops, so that later trials can't change it.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/text.h"
#include "engine/stages/amplifiers.h"
#include "engine/stages/edge.h"
#include "engine/stages/reduce_candidates.h"
#include "engine/stages/stages.h"
#include "search/model/constants.h"

namespace crashbisect::engine {
namespace {

// The chance of rejecting a candidate that is as good as the best. Such a mistake only leaves the result
// longer, and the fine pass mends those of the coarse one.
constexpr double coarse_miss_chance = 0.12;
constexpr double fine_miss_chance = 0.04;
// So many candidates in a row that merely don't crash suggest that the best one seldom does either.
constexpr int misses_before_a_check = 4;
// A check tells the original's rate from one that is this many times lower.
constexpr double much_rarer = 6;

// This many hits give a flaky crash's rate to within a factor of two.
constexpr int hits_that_measure = 6;

// A hit rate, from counts that may be fractions.
struct RateEstimate {
  double hits = 0;
  double misses = 0;

  // With Jeffreys' prior, here and below.
  [[nodiscard]] double rate() const { return (hits + 0.5) / (hits + misses + 1); }
  // How many misses in a row are less likely than `chance`.
  [[nodiscard]] int surprising_misses(double chance) const {
    constexpr int most = 1000;
    int count = 0;
    for (double all = 1; all > chance && count < most; ++count)
      all *= (misses + 0.5 + count) / (hits + misses + 1 + count);
    return count;
  }
};

// A version of the job that was accepted, and how the search has gone from there.
struct AcceptedJob {
  Candidate candidate{};
  TrialSpec spec{};
  KnownEndings bug{};
  RateEstimate rate{};
  double seconds = 0;      // of a hit
  size_t trials_read = 0;  // by the decisions so far
  int hits = 0;            // among those
  bool checked = false;    // further trials have shown that it crashes often enough
  ReducePass pass = ReducePass::coarse;
  bool pass_has_reduced = false;
  std::vector<std::string> rejected{};
  int misses_in_a_row = 0;
};

enum class TrialVerdict {
  hit,
  miss,
  broken,  // it ended in a way that the original never did
  unread,  // it was stopped early, and may only have been slow
};

class Reducer {
 public:
  explicit Reducer(const StageInput& input)
      : input_(input), history_(input.history), source_(input, result_) {
    const Conditions& earlier = input.plan.earlier.conditions;
    conditions_ = input.conditions();
    conditions_.amplifier = earlier.amplifier;
    conditions_.delays = earlier.delays;
    result_.targets = {known_target(input.plan)};
    result_.conditions = conditions_;
  }

  Conclusion run() {
    if (!source_.load()) {
      if (!source_.failure().empty()) fail(source_.failure());
    } else if (amplify_if_rare() && measure_original()) {
      const bool searched = search() || stop_for_time();
      if (!result_.findings.reduction) describe_best(searched);
    }
    return std::move(result_);
  }

 private:
  [[nodiscard]] std::span<const CountedTrial> trials_of(const TrialSpec& spec, size_t from = 0) const {
    const PointHistory* entry = history_.find(spec);
    if (entry == nullptr) return {};
    return std::span(entry->counted).subspan(std::min(from, entry->counted.size()));
  }

  [[nodiscard]] const OutcomeClass& class_of(const CountedTrial& trial) const {
    return history_.classes()[trial.outcome_class];
  }

  void fail(const std::string& reason) { result_.findings.reduction = Reduction{.failure = reason}; }

  // Asks for trials until `count` are running for this spec, as far as there are slots.
  void want(const TrialSpec& spec, int count, Activity activity = Activity::reducing) {
    result_.want(
        TrialBatch{.activity = activity, .target = result_.targets.front(), .width = conditions_.jobs});
    result_.batch->allowed_effects = original_effects_;
    std::vector<TrialSpec>& trials = result_.batch->trials;
    const int room = input_.capacity.slots(conditions_.jobs) - static_cast<int>(trials.size());
    const int started = input_.outstanding(spec) + static_cast<int>(std::ranges::count(trials, spec));
    trials.insert(trials.end(), std::clamp(count - started, 0, std::max(room, 0)), spec);
  }

  [[nodiscard]] TrialSpec spec_for(const JobVersion& job, Point point) const {
    if (time_limit_ > 0) point[AxisId(std::string("limit.") + seconds_limit)] = std::to_string(time_limit_);
    return source_.spec_for(job, std::move(point), conditions_);
  }

  void fail_to_reproduce(int trials, const Event* error) {
    std::string reason = fmt::format("the job didn't crash in {}", count_of(trials, "trial"));
    if (error != nullptr)
      reason += "; it ended with: " + (error->signature.empty() ? error->message : headline(*error));
    if (conditions_.isolated) {
      reason +=
          ". Trials are isolated: they can reach no server but their own. If the job needs one, add "
          "--no-isolation; a candidate can then do there whatever the job could with any of its lines "
          "missing, so "
          "first mark the lines that keep it safe with `# crashbisect: keep`";
    }
    fail(reason);
  }

  // Whether the original's first trials have shown the crash, but so seldom that looking for an amplifier
  // pays.
  [[nodiscard]] bool proved_rare(const Target& target) const {
    const Matching matching = match_classes(history_, target);
    int hits = 0;
    int misses = 0;
    for (const CountedTrial& trial : trials_of({input_.plan.bad, conditions_})) {
      const OutcomeClass& ending = class_of(trial);
      const bool hit = matching.matches[trial.outcome_class] != Match::other;
      hits += static_cast<int>(hit);
      misses += static_cast<int>(ending.event.kind == Outcome::pass);
      if ((hit && ending.threads == 1) || hits == hits_that_measure) return false;
      if (hits > 0 && misses >= search::trials_that_prove_rare + search::misses_that_prove_flaky * hits)
        return true;
    }
    return false;
  }

  // False while the choice goes on. A job that comes from an earlier run keeps that run's conditions.
  bool amplify_if_rare() {
    const Plan& plan = input_.plan;
    Target target = plan.recipe.expect.empty() ? Target{} : result_.targets.front();
    if (plan.earlier.hits > 0 || source_.reduces_tests() || !proved_rare(target)) return true;
    result_.targets = {target = with_endings_at(history_, {plan.bad, conditions_}, target)};
    const std::optional<Conditions> chosen =
        choose_amplifier(input_, plan.bad, target, goal_for_a_search, true, result_);
    if (!chosen) return false;
    conditions_.amplifier = chosen->amplifier;
    conditions_.delays = chosen->delays;
    result_.conditions = conditions_;
    return true;
  }

  // Learns how the original crashes, how often and how fast. False until that is known.
  bool measure_original() {
    const Plan& plan = input_.plan;
    const EarlierRun& earlier = plan.earlier;
    const Target& target = result_.targets.front();
    const bool any_crash = plan.recipe.expect.empty() && target.known.empty();
    const Matching matching = match_classes(history_, any_crash ? Target{} : target);
    AcceptedJob first{
        .candidate = {.job = source_.original()}, .spec = {plan.bad, conditions_}, .checked = true};
    if (plan.settings.reduce.script.ends_with(".ipynb")) first.spec = spec_for(source_.original(), plan.bad);
    // Earlier trials ran under other conditions, so they count for no more than this many.
    constexpr double earlier_weight = 20;
    const double share = std::min(1.0, earlier_weight / std::max(earlier.trials, 1));
    first.rate = {share * earlier.hits, share * (earlier.trials - earlier.hits)};
    const double least_rate = earlier.hits > 0 ? first.rate.rate() / 2 : plan.settings.min_rate;
    const int most_trials = static_cast<int>(std::log(1 - plan.settings.confidence) / -least_rate) + 1;

    std::vector<const Event*> hits;
    const Event* error = nullptr;
    int errors = 0;
    double slowest = 0;
    for (const CountedTrial& trial : trials_of(first.spec)) {
      const int trials = static_cast<int>(++first.trials_read);
      const OutcomeClass& ending = class_of(trial);
      if (!outcome_at(*history_.find(first.spec), ending, matching)) continue;
      slowest = std::max<double>(slowest, trial.seconds);
      if (matching.matches[trial.outcome_class] != Match::other) {
        hits.push_back(&ending.event);
        first.seconds += (trial.seconds - first.seconds) / static_cast<double>(hits.size());
      } else if (ending.event.kind != Outcome::pass) {
        usual_failures_.insert(ending.event.signature);
        error = &ending.event;
        ++errors;
      }
      // A suite may well have a failing test beside the crash.
      const bool may_fail = source_.reduces_tests() && error != nullptr && error->kind == Outcome::error;
      constexpr int most_errors = 8;
      if (hits.empty() &&
          (trials >= most_trials || (errors == trials && errors >= most_errors && !may_fail))) {
        fail_to_reproduce(trials, error);
        return false;
      }
      // Enough for the rate to within a factor of two, and to see whether the endings vary.
      const size_t enough = std::ssize(hits) == trials || earlier.hits > 0 ? 4 : hits_that_measure;
      if (hits.size() < enough && trials < most_trials) continue;
      first.hits = static_cast<int>(hits.size());
      first.rate = {first.rate.hits + first.hits, first.rate.misses + trials - first.hits};
      for (const Event& event : earlier.target) {
        if (event.family == "memory" && hits.front()->family == event.family) hits.push_back(&event);
      }
      first.bug = KnownEndings(hits);
      first.rejected = source_.keys_of_stack(*hits.front());
      // A deleted line can leave a loop without an end.
      if (hits.front()->kind != Outcome::hang) time_limit_ = static_cast<int>(5 * slowest) + 10;
      accepted_.push_back(std::move(first));
      return true;
    }
    want(first.spec, conditions_.jobs);
    return false;
  }

  [[nodiscard]] bool is_usual_failure(const Event& event) const {
    return usual_failures_.contains(event.signature) ||
           (source_.reduces_tests() && event.kind == Outcome::error);
  }

  [[nodiscard]] TrialVerdict judge(const CountedTrial& trial, const AcceptedJob& best,
                                   bool moved = false) const {
    const OutcomeClass& ending = class_of(trial);
    const Event& event = ending.event;
    const bool meets_expectation = input_.plan.recipe.expect.empty() || ending.expected;
    // Load seldom slows a trial this much.
    const bool is_slow = trial.seconds > 4 * best.seconds + 3;
    if (meets_expectation &&
        (moved ? best.bug.matches_after_move(event) : best.bug.match(event) == Match::target))
      return is_slow && event.kind != Outcome::hang ? TrialVerdict::miss : TrialVerdict::hit;
    if (ending.tentative) return TrialVerdict::unread;
    const bool is_usual = is_usual_failure(event) || (best.bug.is_varied() && is_fatal(event));
    return event.kind == Outcome::pass || is_usual ? TrialVerdict::miss : TrialVerdict::broken;
  }

  struct CandidateTest {
    std::optional<TrialVerdict> verdict{};
    const CountedTrial* hit = nullptr;
    size_t trials_read = 0;
    int misses = 0;
    int misses_allowed = 0;
  };

  // Whether a trial of the job, at either point, was about to do something that the original never did. Such
  // a job isn't safe to run by hand, however well it crashes.
  [[nodiscard]] bool is_unsafe(const JobVersion& job) const {
    return std::ranges::any_of(std::array{&input_.plan.bad, &input_.plan.good}, [&](const Point* point) {
      const PointHistory* entry = history_.find(spec_for(job, *point));
      return entry != nullptr && entry->was_refused;
    });
  }

  void learn_original_effects() {
    std::set<SideEffect> effects;
    for (const TrialSpec& spec : {accepted_.front().spec, spec_for(source_.original(), input_.plan.good)}) {
      if (const PointHistory* entry = history_.find(spec))
        effects.insert(entry->effects.begin(), entry->effects.end());
    }
    original_effects_.emplace(effects.begin(), effects.end());
  }

  // A candidate is accepted at its first hit.
  [[nodiscard]] CandidateTest test(const Candidate& candidate, const TrialSpec& spec) const {
    const AcceptedJob& best = accepted_.back();
    CandidateTest test{.misses_allowed = best.rate.surprising_misses(
                           best.pass == ReducePass::fine ? fine_miss_chance : coarse_miss_chance)};
    if (const auto undone = undone_.find(spec); undone != undone_.end()) {
      // A check can be unlucky once.
      if (undone->second.size() > 1) return {.verdict = TrialVerdict::broken};
      test.trials_read = undone->second.back();
    }
    if (std::ranges::count(accepted_, spec, &AcceptedJob::spec) > 0 || is_unsafe(candidate.job))
      return {.verdict = TrialVerdict::broken};
    for (const CountedTrial& trial : trials_of(spec, test.trials_read)) {
      ++test.trials_read;
      const TrialVerdict verdict = judge(trial, best, candidate.moves_code());
      if (verdict == TrialVerdict::unread) continue;
      if (verdict == TrialVerdict::miss && ++test.misses < test.misses_allowed) continue;
      test.verdict = verdict;
      test.hit = &trial;
      break;
    }
    return test;
  }

  // Whether one trial of `job` at the good point passes, or fails only as the original may. Unset until then.
  [[nodiscard]] std::optional<bool> works_at_good_point(const JobVersion& job) const {
    for (const CountedTrial& trial : trials_of(spec_for(job, input_.plan.good))) {
      const OutcomeClass& ending = class_of(trial);
      if (ending.tentative) continue;
      return ending.event.kind == Outcome::pass ||
             (!is_fatal(ending.event) && is_usual_failure(ending.event));
    }
    return std::nullopt;
  }

  void accept(const Candidate& candidate, const TrialSpec& spec, const CandidateTest& test) {
    // The rate drifts as the job shrinks, so older trials count for less.
    constexpr double fading = 0.95;
    AcceptedJob next = accepted_.back();
    next.candidate = candidate;
    next.spec = spec;
    next.bug.add(class_of(*test.hit).event);
    next.rate = {fading * next.rate.hits + 1, fading * next.rate.misses + test.misses};
    next.seconds = (next.seconds + test.hit->seconds) / 2;
    next.trials_read = test.trials_read;
    next.hits = 1;
    next.checked = false;
    next.pass_has_reduced = true;
    next.misses_in_a_row = 0;
    accepted_.push_back(std::move(next));
  }

  // Wald's sequential test of whether the best job crashes about as often for each second as the original.
  // If not, the step to it is undone. False while it waits for trials.
  bool check_best() {
    AcceptedJob& best = accepted_.back();
    const AcceptedJob& original = accepted_.front();
    // However fast the job gets, each trial has its own cost, so the rate may fall only so far.
    const double time_share = std::clamp(best.seconds / std::max(original.seconds, 1e-3), 0.25, 1.0);
    const double wanted = std::min(0.9, original.rate.rate() * time_share);
    // One hit is enough while nothing has missed. A wrong undoing costs more trials than a wrong pass.
    const double pass_at = best.rate.misses == 0 ? 1 : std::log(10);
    const double undo_at = -std::log(30);
    double evidence = 0;
    RateEstimate seen;
    size_t read = best.trials_read;
    for (const CountedTrial& trial : trials_of(best.spec, read)) {
      ++read;
      const TrialVerdict verdict = judge(trial, best);
      if (verdict == TrialVerdict::unread) continue;
      const bool hit = verdict == TrialVerdict::hit;
      (hit ? seen.hits : seen.misses) += 1;
      evidence += std::log(hit ? much_rarer : (1 - wanted) / (1 - wanted / much_rarer));
      if (evidence >= pass_at) {
        best.rate = {best.rate.hits + seen.hits, best.rate.misses + seen.misses};
        best.hits += static_cast<int>(seen.hits);
        best.trials_read = read;
        best.checked = true;
        return true;
      }
      if (evidence <= undo_at || verdict == TrialVerdict::broken) {
        const std::string key = best.candidate.key;
        undone_[best.spec].push_back(read);
        accepted_.pop_back();
        accepted_.back().rejected.push_back(key);
        accepted_.back().misses_in_a_row = misses_before_a_check;
        return true;
      }
    }
    want(best.spec, conditions_.jobs);
    return false;
  }

  // Decides on candidates in their order, until one is accepted. False while it waits for trials.
  bool try_candidates(const std::vector<Candidate>& page) {
    AcceptedJob& best = accepted_.back();
    std::vector<std::pair<TrialSpec, int>> undecided;
    for (const Candidate& candidate : page) {
      const TrialSpec spec = spec_for(candidate.job, input_.plan.bad);
      CandidateTest result = test(candidate, spec);
      // A candidate may crash just before it would fail anyway. Then it couldn't show that a release is good.
      if (result.verdict == TrialVerdict::hit && original_works_at_good_point_) {
        const std::optional<bool> works = works_at_good_point(candidate.job);
        if (!works) {
          undecided.emplace_back(spec_for(candidate.job, input_.plan.good), 1);
          break;
        }
        if (!*works) result.verdict = TrialVerdict::broken;
      }
      if (!result.verdict) {
        undecided.emplace_back(spec, result.misses_allowed - result.misses);
      } else if (*result.verdict == TrialVerdict::hit) {
        if (undecided.empty()) accept(candidate, spec, result);
        break;
      } else if (undecided.empty()) {
        best.rejected.push_back(candidate.key);
        best.misses_in_a_row += static_cast<int>(*result.verdict == TrialVerdict::miss);
        if (best.misses_in_a_row >= misses_before_a_check && !best.checked) break;
      }
    }
    // Each gets the trials that a hit is expected to take, before any gets more.
    for (const auto& [spec, left] : undecided)
      want(spec, std::min(left, static_cast<int>(std::lround(1 / best.rate.rate()))));
    for (const auto& [spec, left] : undecided) want(spec, left);
    return undecided.empty();
  }

  // False until the last pass is over.
  bool search() {
    if (!input_.plan.good.empty()) {
      const std::optional<bool> works = works_at_good_point(source_.original());
      if (!works) {
        want(spec_for(source_.original(), input_.plan.good), 1);
        return false;
      }
      original_works_at_good_point_ = *works;
    }
    learn_original_effects();
    for (;;) {
      AcceptedJob& best = accepted_.back();
      const bool in_doubt = !best.checked && best.misses_in_a_row >= misses_before_a_check;
      const auto page = in_doubt ? std::vector<Candidate>{}
                                 : source_.candidates(best.candidate.job, best.pass, best.rejected);
      if (!page) return false;
      if (!page->empty()) {
        if (!try_candidates(*page)) return false;
      } else if (!best.checked) {
        if (!check_best()) return false;
      } else if (best.pass == ReducePass::surroundings) {
        return true;
      } else if (best.pass == ReducePass::fine && !best.pass_has_reduced) {
        best.pass = ReducePass::surroundings;
      } else {
        best.pass = ReducePass::fine;
        best.pass_has_reduced = false;
        retry_deletions_singly(best.rejected);
      }
    }
  }

  // True if the search has had its time. It then asks for no more trials.
  bool stop_for_time() {
    double seconds = 0;
    for (const PointHistory& entry : history_.entries())
      seconds += entry.spec.conditions == conditions_ ? entry.seconds : 0;
    const double most = input_.plan.settings.reduce.most_seconds;
    if (most == 0 || seconds / conditions_.jobs < most || result_.lookup) return false;
    result_.batch.reset();
    return true;
  }

  // Counts new trials at both points: those that the search has read were chosen for their hits.
  void measure_best(Reduction& reduction) {
    const AcceptedJob& best = accepted_.back();
    const int wanted =
        best.rate.misses == 0 ? 5 : std::clamp(static_cast<int>(7 / best.rate.rate()), 10, 200);
    const auto first_trials = [&](const TrialSpec& spec, size_t from) {
      const auto trials = trials_of(spec, from);
      if (std::ssize(trials) < wanted)
        want(spec, wanted - static_cast<int>(trials.size()), Activity::measuring);
      return trials.first(std::min<size_t>(trials.size(), wanted));
    };
    const auto at_bad = first_trials(best.spec, best.trials_read);
    if (!at_bad.empty()) {
      reduction.trials = static_cast<int>(at_bad.size());
      reduction.hits = static_cast<int>(std::ranges::count_if(at_bad, [&](const CountedTrial& trial) {
        return best.bug.match(class_of(trial).event) == Match::target;
      }));
    }
    if (!input_.plan.good.empty()) {
      for (const CountedTrial& trial : first_trials(spec_for(best.candidate.job, input_.plan.good), 0)) {
        const OutcomeClass& ending = class_of(trial);
        ++reduction.good_trials;
        reduction.good_passes += static_cast<int>(ending.event.kind == Outcome::pass);
        reduction.good_crashes += static_cast<int>(best.bug.match(ending.event) == Match::target ||
                                                   (is_fatal(ending.event) && !ending.tentative));
      }
    }
    reduction.finished = !result_.batch;
  }

  void describe_best(bool searched) {
    const AcceptedJob& best = accepted_.back();
    Reduction reduction = source_.describe(best.candidate.job);
    if (reduction.to == 0) {
      result_.batch.reset();
      result_.lookup.reset();
      return fail(fmt::format("the command crashes even if {} is empty, so the crash comes from elsewhere",
                              input_.plan.settings.reduce.script));
    }
    reduction.amplified = !conditions_.amplifier.empty() || !conditions_.delays.empty();
    reduction.hits = best.hits;
    reduction.trials = static_cast<int>(best.trials_read);
    if (searched) measure_best(reduction);
    result_.findings.reduction = std::move(reduction);
  }

  const StageInput& input_;
  const TrialHistory& history_;
  Conclusion result_;
  CandidateSource source_;
  Conditions conditions_;
  int time_limit_ = 0;                    // in seconds; 0 is none of our own
  std::set<std::string> usual_failures_;  // the signatures of the original's other endings
  bool original_works_at_good_point_ = false;
  std::optional<std::vector<SideEffect>> original_effects_;  // unset while the original is being run
  std::vector<AcceptedJob> accepted_;                        // from the original to the best
  // For each time that a spec was undone: how many of its trials had been read.
  std::map<TrialSpec, std::vector<size_t>> undone_;
};

}  // namespace

Conclusion reduce(const StageInput& input) { return Reducer(input).run(); }

}  // namespace crashbisect::engine

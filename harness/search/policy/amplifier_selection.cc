#include "search/policy/amplifier_selection.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace crashbisect::search {
namespace {

// The first heat times the entrants. Later ones give each about the same time, within a limit.
constexpr int first_heat_trials = 2;
constexpr double most_trials_per_turn = 16;
// With this many hits the leader knocks out those that have none, and with this many, the slower half.
constexpr int hits_to_drop_idle = 2;
constexpr int hits_to_halve = 3;
// The final is a sequential test of "this many times the original's hits per second" against "no more". It
// breaks even at about twice, crowns one equal entrant in twelve at most, and drops a good one about as
// seldom.
constexpr double hoped_gain = 5;
constexpr double odds_to_win = 12;
constexpr double odds_to_lose = 0.1;

struct Score {
  int trials = 0;
  int hits = 0;
  double seconds = 0;

  // Takes in the entrant's next trial, if it has ended.
  bool advance(const AmplifierTrials& entrant, int skipped = 0) {
    if (std::cmp_greater_equal(skipped + trials, entrant.trials.size())) return false;
    const auto& [hit, cost] = entrant.trials[skipped + trials++];
    hits += static_cast<int>(hit);
    seconds += std::max(cost, 1e-6);
    return true;
  }
  [[nodiscard]] double speed() const { return hits == 0 ? 0 : hits / seconds; }
};

int started_trials(const AmplifierTrials& entrant) {
  return static_cast<int>(entrant.trials.size()) + entrant.running;
}

// Brings the field up to its quotas, those with the fewest trials first.
AmplifierSelection fill_heat(const std::vector<AmplifierTrials>& entrants, const std::vector<int>& field,
                             const std::vector<int>& quotas, int slots) {
  AmplifierSelection state;
  const int highest = *std::max_element(quotas.begin(), quotas.end());
  for (int level = 0; level < highest; ++level) {
    for (const int entrant : field) {
      if (std::cmp_greater_equal(state.next.size(), slots)) return state;
      if (started_trials(entrants[entrant]) <= level && level < quotas[entrant])
        state.next.push_back(entrant);
    }
  }
  return state;
}

// Whether every entrant of the field has had its quota.
bool score_heat(const std::vector<AmplifierTrials>& entrants, const std::vector<int>& field,
                const std::vector<int>& quotas, std::vector<Score>& scores) {
  for (const int entrant : field) {
    while (scores[entrant].trials < quotas[entrant]) {
      if (!scores[entrant].advance(entrants[entrant])) return false;
    }
  }
  return true;
}

// For each entrant, how many of its trials take as long as a typical one of the field.
std::vector<double> trials_per_turn(const std::vector<int>& field, const std::vector<Score>& scores) {
  double log_typical = 0;
  for (const int entrant : field)
    log_typical += std::log(scores[entrant].seconds) / static_cast<double>(field.size());
  std::vector<double> trials(scores.size());
  for (const int entrant : field) {
    trials[entrant] = std::min(std::exp(log_typical) / scores[entrant].seconds, most_trials_per_turn);
  }
  return trials;
}

void thin_field(std::vector<int>& field, const std::vector<Score>& scores) {
  std::stable_sort(field.begin(), field.end(),
                   [&](int a, int b) { return scores[a].speed() > scores[b].speed(); });
  const int lead = scores[field.front()].hits;
  if (lead >= hits_to_halve) field.resize((field.size() + 1) / 2);
  if (lead >= hits_to_drop_idle) std::erase_if(field, [&](int entrant) { return scores[entrant].hits == 0; });
}

// Given how many hits there were, how they divide between the two depends only on the ratio of their speeds.
double log_odds_of_gain(const Score& original, const Score& challenger) {
  if (original.trials == 0 || challenger.trials == 0) return 0;
  const double share = challenger.seconds / (original.seconds + challenger.seconds);
  return challenger.hits * std::log(hoped_gain) -
         (original.hits + challenger.hits) * std::log(1 + (hoped_gain - 1) * share);
}

// Gives the two equal time, since neither rate is known.
AmplifierSelection fill_final(const std::vector<AmplifierTrials>& entrants, int finalist, int spent,
                              int slots) {
  const auto pace_and_time = [](const AmplifierTrials& entrant, int skipped) {
    Score score;
    while (score.advance(entrant, skipped)) continue;
    const double pace = score.trials > 0 ? score.seconds / score.trials : 1e-6;
    return std::pair(pace, score.seconds + pace * entrant.running);
  };
  auto [original_pace, original_time] = pace_and_time(entrants[0], 0);
  auto [finalist_pace, finalist_time] = pace_and_time(entrants[finalist], spent);
  AmplifierSelection state;
  for (int slot = 0; slot < slots; ++slot) {
    const bool finalists_turn = finalist_time <= original_time;
    state.next.push_back(finalists_turn ? finalist : 0);
    (finalists_turn ? finalist_time : original_time) += finalists_turn ? finalist_pace : original_pace;
  }
  return state;
}

// The finalist's first `spent` trials chose it, and are left out.
AmplifierSelection run_final(const std::vector<AmplifierTrials>& entrants, int finalist, int spent,
                             int most_trials, int slots) {
  Score original;
  Score challenger;
  while (std::min(original.trials, challenger.trials) < most_trials &&
         std::max(original.trials, challenger.trials) < 8 * most_trials) {
    const bool advanced = challenger.seconds <= original.seconds
                              ? challenger.advance(entrants[finalist], spent)
                              : original.advance(entrants[0]);
    if (!advanced) return fill_final(entrants, finalist, spent, slots);
    const double odds = log_odds_of_gain(original, challenger);
    if (odds >= std::log(odds_to_win)) return {true, finalist};
    if (odds <= std::log(odds_to_lose)) break;
  }
  return {true, 0};
}

}  // namespace

// The race is replayed from its start on every call, so trials that end late never change what was decided.
AmplifierSelection select_amplifier(const std::vector<AmplifierTrials>& entrants, double min_rate,
                                    int slots) {
  std::vector<int> field;
  for (int entrant = 1; std::cmp_less(entrant, entrants.size()); ++entrant) {
    if (!entrants[entrant].untestable) field.push_back(entrant);
  }
  if (field.empty() || entrants[0].untestable) return {true, 0};

  // An entrant that is worth the race hits ten times as often as the rarest crash, and shows within this many
  // trials.
  const int most_trials = static_cast<int>(std::clamp(0.32 / min_rate, 16.0, 1e6));
  std::vector<Score> scores(entrants.size());
  std::vector<int> quotas(entrants.size(), first_heat_trials);
  if (field.size() == 1) return run_final(entrants, field.front(), 0, 3 * most_trials, slots);
  if (!score_heat(entrants, field, quotas, scores)) return fill_heat(entrants, field, quotas, slots);
  const std::vector<double> per_turn = trials_per_turn(field, scores);
  for (int turns = first_heat_trials; field.size() > 1; turns += turns / 2) {
    for (const int entrant : field)
      quotas[entrant] = static_cast<int>(std::lround(turns * per_turn[entrant]));
    if (!score_heat(entrants, field, quotas, scores)) return fill_heat(entrants, field, quotas, slots);
    thin_field(field, scores);
    if (turns < most_trials * 3 / 4) continue;
    if (scores[field.front()].hits < hits_to_drop_idle) return {true, 0};
    field.resize(1);
  }
  return run_final(entrants, field.front(), scores[field.front()].trials, 3 * most_trials, slots);
}

}  // namespace crashbisect::search

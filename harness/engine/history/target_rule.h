// Which trials are hits, which are clean, and which say nothing.
#pragma once

#include <optional>
#include <vector>

#include "engine/history/trial_history.h"

namespace crashbisect::engine {

// How the target is known.
struct TargetRule {
  enum class Kind {
    any_crash,  // a `run` without `expect`
    expected,
    learnt,  // at the bad end
  };
  Kind kind = Kind::any_crash;
  Point bad{};
  std::optional<Point> good{};
  std::optional<Conditions> conditions{};  // those to learn under; unset is all
  bool window = false;                     // the crash may show only between the ends
  std::vector<Event> known{};              // if not empty, the target is these and their kin
};

struct Matching {
  std::vector<Match> matches{};  // one for each of the history's classes
  // The target has only been seen on an accelerator, so a pass without one says nothing.
  bool needs_accelerator = false;
};

Matching match_classes(const TrialHistory& history, const TargetRule& rule);

struct PointCount {
  int trials = 0;
  int target = 0;
  int provisional = 0;
  int other_crashes = 0;  // and hangs
  int clean = 0;
  int crowded = 0;  // of the clean ones
  bool untestable = false;
  bool varied = false;  // its hits end in more than one way

  [[nodiscard]] int hits() const { return target + provisional; }
};

// The outcome that a outcome_class has at this entry, or nothing if it doesn't count there.
std::optional<Outcome> outcome_at(const PointHistory& entry, const OutcomeClass& outcome_class,
                                  const Matching& matching);
PointCount count_trials(const TrialHistory& history, const PointHistory& entry, const Matching& matching);
// All zero if nothing has run there.
PointCount count_trials_at(const TrialHistory& history, const TrialSpec& spec, const Matching& matching);

// A crash or a hang.
bool is_fatal(const Event& event);

}  // namespace crashbisect::engine

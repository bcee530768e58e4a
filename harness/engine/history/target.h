// Which trials are hits, which are clean, and which say nothing.
#pragma once

#include <optional>
#include <vector>

#include "engine/history/trial_history.h"

namespace crashbisect::engine {

// How the target is known.
struct Target {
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
  std::optional<Point> oldest{};           // the furthest point from the bad end
  std::set<std::string> forms{};           // signatures that the bug has in other releases
  std::set<std::string> apart{};           // signatures that turned out to be other bugs
};

struct Matching {
  std::vector<Match> matches{};  // one for each of the history's classes
  // The target has only been seen on an accelerator, so a pass without one says nothing.
  bool needs_accelerator = false;
  std::vector<PythonFrame> tests{};  // in which the target was seen; a run that skips one says nothing
  bool hangs = false;                // the target is a hang
};

Matching match_classes(const TrialHistory& history, const Target& rule);

struct PointCount {
  int trials = 0;
  int target = 0;
  int provisional = 0;
  int other_crashes = 0;  // and hangs
  int clean = 0;
  int overlapped_a_build = 0;  // of the clean ones
  bool untestable = false;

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

// What depends on the order of a point's trials.
struct TrialOrder {
  int clean_before_hit = 0;
  int trials_until_last_hit = 0;
  int confirming = 0;  // clean trials that overlapped no build, since the last that may have been a hang
  std::int64_t last_hit = 0;  // these two are ids
  std::int64_t last_clean = 0;
};

TrialOrder order_of(const TrialHistory& history, const TrialSpec& spec, const Matching& matching);

}  // namespace crashbisect::engine

// Decides which crashes belong to the bug. Those with a signature that the bad end has shown do. Any other
// crash of the same kind counts as a provisional hit, until its point shows a known signature too, or has
// crashed so often without one that it must be something else: the bug's form in other releases, if it
// adjoins the bad stretch, is about as frequent and doesn't go on inside it, and otherwise another bug.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/stages/space.h"
#include "engine/stages/stage.h"

namespace crashbisect::engine {

struct PositionCount : PointCount {
  const PointHistory* entry = nullptr;
  std::map<std::string, int> provisional_endings{};  // by signature
};

struct Attribution {
  Target target{};  // with its `forms` and `apart` filled in
  Matching matching{};
  std::map<search::Position, PositionCount> counts{};
  std::vector<search::Position> form_changes{};  // the later of two neighbours with different forms
  std::optional<Alternative> alternative{};

  // A point outside the bad stretch whose crashes are still undecided, the furthest first, and where a trial
  // helps to decide them.
  std::optional<search::Position> undecided{};
  search::Position to_try{};
  bool urgent = false;  // it has crashed several times, so searching on below it may be wasted
};

// Counts the trials of `space` under the target's conditions.
Attribution attribute_crashes(const TrialHistory& history, const Space& space, Target target);

// Whether the bad end needs more trials to show which of its crashes is the commonest. Unless `thorough`,
// that is in question only once a second signature has been seen somewhere.
bool bad_end_needs_ranking(const TrialHistory& history, const Target& target, const Matching& matching,
                           bool thorough);

}  // namespace crashbisect::engine

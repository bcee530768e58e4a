// Decides whether a candidate is safe to move to, be it for advice, a pin or `verify`.
#pragma once

#include <string>

#include "engine/history/target.h"

namespace crashbisect::engine {

enum class Safety {
  no_objection,  // so far
  has_the_bug,   // under these conditions or any others
  crashes,       // or hangs, in another way
  fails,         // with errors that the points which hit don't have, in more than the safe rate of its runs
  broken,        // hardly any trial passes
};

struct SafetyTest {
  Safety safety = Safety::no_objection;
  PointCount count{};
  std::string failure{};  // how a trial ended that didn't pass; a crash, if there was one

  [[nodiscard]] bool objects() const { return safety != Safety::no_objection; }
};

// What the trials so far say against `spec`. How many passes are enough is for the caller to say.
SafetyTest test_safety(const TrialHistory& history, const TrialSpec& spec, const Matching& matching);

}  // namespace crashbisect::engine

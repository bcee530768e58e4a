// Which trials are hits, which are clean, and which say nothing.
#pragma once

#include <optional>
#include <vector>

#include "engine/history/trial_history.h"

namespace crashbisect {

// How the target is known.
struct Aim {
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
};

struct Verdicts {
  std::vector<Match> matches{};  // one for each of the ledger's faces
  // The target has only been seen on an accelerator, so a pass without one says nothing.
  bool needs_accelerator = false;
};

Verdicts judge_faces(const Ledger& ledger, const Aim& aim);

struct RowCount {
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

// The outcome that a face has at this row, or nothing if it doesn't count there.
std::optional<Outcome> outcome_at(const Row& row, const Face& face, const Verdicts& verdicts);
RowCount count_row(const Ledger& ledger, const Row& row, const Verdicts& verdicts);
// All zero if nothing has run there.
RowCount count_probe(const Ledger& ledger, const Probe& probe, const Verdicts& verdicts);

// A crash or a hang.
bool is_fatal(const Event& event);

}  // namespace crashbisect

// Chooses among settings by hits per second, by successive elimination: a setting drops out once its upper
// confidence bound is below the leader's lower one, times a tolerance.
#pragma once

#include <vector>

#include "search/model/rates.h"

namespace crashbisect::search {

struct AmplifierTrials {
  HitCount count{};
  double seconds = 0;  // of the whole machine, for all of its trials
  int running = 0;
  bool untestable = false;
};

struct SelectionGoal {
  double tolerance = 1;      // a winner that is this many times slower than the best will do
  int trials_each = 0;       // if no setting stands out after this many, none will
  int hits_that_settle = 0;  // settings that still rival a leader with this many hits are as good
};

struct AmplifierSelection {
  bool settled = false;
  int winner = 0;           // once settled; 0 if none beats the original settings
  std::vector<int> next{};  // settings to try now
};

// Setting 0 is the original one.
AmplifierSelection select_amplifier(const std::vector<AmplifierTrials>& settings, const SelectionGoal& goal,
                                    int slots);

}  // namespace crashbisect::search

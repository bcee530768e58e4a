// Amplification: which of several settings gives the most hits per second.
#pragma once

#include <optional>
#include <vector>

namespace crashbisect::search {

struct AmplifierTrials {
  // Each finished trial in launch order: whether it hit, and the seconds of the whole machine that it cost.
  std::vector<std::pair<bool, double>> trials{};
  int running = 0;
  bool untestable = false;
};

struct AmplifierSelection {
  bool settled = false;
  int winner = 0;           // once settled; 0 if none beats the original settings
  std::vector<int> next{};  // entrants to try now
};

// AmplifierTrials 0 has the original settings. A winner was confirmed on trials that had no part in choosing
// it.
AmplifierSelection select_amplifier(const std::vector<AmplifierTrials>& entrants, double min_rate, int slots);

}  // namespace crashbisect::search

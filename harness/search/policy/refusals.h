// Which mixes of old and new values a resolver is likely to refuse, learnt from those that it has refused.
#pragma once

#include <vector>

namespace crashbisect::search {

// For each varying dimension, whether it is at its bad value.
using Mix = std::vector<char>;

// Explains each refusal by pairs: this one's new value doesn't go with that one's old value.
class Refusals {
 public:
  Refusals(const std::vector<Mix>& working, const std::vector<Mix>& refused);

  // Roughly, how many known conflicts the mix has.
  [[nodiscard]] double risk(const Mix& mix) const;
  // An order in which to take `members` out of `mix` that keeps clear of conflicts; last first if none are
  // known.
  [[nodiscard]] std::vector<int> removal_order(Mix mix, std::vector<int> members) const;

 private:
  struct Conflict {
    int newer = 0;
    int older = 0;
    double weight = 1;
  };

  std::vector<Conflict> conflicts_{};
};

}  // namespace crashbisect::search

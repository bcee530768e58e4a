// Which combinations of old and new values a resolver is likely to refuse, learnt from those that it has
// refused.
#pragma once

#include <vector>

namespace crashbisect::search {

// For each varying dimension, whether it is at its bad value.
using Combination = std::vector<char>;

// Explains each refusal by pairs: this one's new value doesn't go with that one's old value.
class Refusals {
 public:
  Refusals(const std::vector<Combination>& working, const std::vector<Combination>& refused);

  // Roughly, how many known conflicts the combination has.
  [[nodiscard]] double risk(const Combination& combination) const;
  // An order in which to take `members` out of `combination` that keeps clear of conflicts; last first if
  // none are known.
  [[nodiscard]] std::vector<int> removal_order(Combination combination, std::vector<int> members) const;

 private:
  struct Conflict {
    int newer = 0;
    int older = 0;
    double weight = 1;
  };

  std::vector<Conflict> conflicts_{};
};

}  // namespace crashbisect::search

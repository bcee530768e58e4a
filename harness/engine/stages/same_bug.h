// Decides whether a smaller job still has the bug of the original. It is stricter than a search's Target,
// because deleting a line is an easy way to make another crash.
#pragma once

#include <vector>

#include "model/event.h"

namespace crashbisect::engine {

class SameBug {
 public:
  SameBug() = default;
  // `hits` are how the original ended, one for each trial. The commonest is the bug, with its kin.
  explicit SameBug(const std::vector<const Event*>& hits);

  [[nodiscard]] bool matches(const Event& event) const;
  // For a candidate that only moved code: a signature may hold the name of the function that it was in.
  [[nodiscard]] bool matches_after_move(const Event& event) const;
  // `event` must outlive this.
  void add(const Event& event);
  // The original ended in several ways of one family, as a corrupted heap does.
  [[nodiscard]] bool is_varied() const { return varied_; }

 private:
  std::vector<const Event*> endings_;
  bool varied_ = false;
};

}  // namespace crashbisect::engine

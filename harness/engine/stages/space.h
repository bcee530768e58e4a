// The points of one search, as the positions that the search sees.
#pragma once

#include <optional>
#include <unordered_map>
#include <vector>

#include "model/plan.h"
#include "search/search.h"

namespace crashbisect::engine {

class Space {
 public:
  // Each of `axes` on which the ends differ, or that `good` lacks, becomes a dimension. All else is held
  // as at `bad`. With `settings.window`, a package's releases beyond `bad` are part of the space, and
  // `fixed` may name one of them as good.
  Space(const std::vector<Axis>& axes, const Point& good, const Point& bad, const Settings& settings,
        const Point& fixed = {});

  [[nodiscard]] const search::Question& question() const { return question_; }
  // `weights` has, for each value in the axis's own order, the chance that the step to it is the edge.
  void guess_edge(const std::vector<double>& weights);
  [[nodiscard]] const Point& bad() const { return bad_; }
  // Unset while it is still to be found.
  [[nodiscard]] std::optional<Point> good() const;
  // Its values run from the good side to the bad side.
  [[nodiscard]] const Axis& axis(int dimension) const { return axes_[dimension]; }
  // Whether the dimension runs from newer to older, so that its edge is a fix.
  [[nodiscard]] bool runs_backwards(int dimension) const { return question_.dimensions[dimension].seeks_fix; }

  [[nodiscard]] Point point_at(const search::Position& position) const;
  [[nodiscard]] std::optional<search::Position> position_of(const Point& point) const;

 private:
  Point bad_;
  std::vector<Axis> axes_;

  std::vector<std::unordered_map<std::string, int>> indices_;
  search::Question question_;
};

}  // namespace crashbisect::engine

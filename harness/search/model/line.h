// Positions in a row from the good side to the bad side. Every strategy comes down to searches along lines.
#pragma once

#include <optional>
#include <vector>

#include "search/model/evidence.h"

namespace crashbisect::search {

class Route {
 public:
  Route() = default;
  // Along one dimension, upwards or downwards, both ends included.
  Route(Position through, int dimension, int from, int to);
  explicit Route(std::vector<Position> stops);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] Position at(int index) const;
  [[nodiscard]] std::optional<int> index_of(const Position& position) const;

 private:
  std::vector<Position> stops_{};
  Position through_{};
  int dimension_ = 0;
  int from_ = 0;
  int direction_ = 1;
  int size_ = 0;
};

// One point of a line, or a run of points of which nothing is known. Lines cost by the stretch, not by the
// point.
struct Stretch {
  int first = 0;
  int last = 0;
  HitCount count{};
  int confirming = 0;  // the misses that may confirm it as good; the others only steer
  bool tried = false;
  int broken_sides = 0;  // how many of its two neighbours are set aside

  [[nodiscard]] int size() const { return last - first + 1; }
};

struct Line {
  Route route{};
  std::vector<Stretch> stretches{};  // in order, without the points that are set aside
  HitCount beyond{};                 // trials off the line at positions known to be bad
};

struct LineSketch {
  Route route{};
  // By index: clean trials made elsewhere that suggest that this point is good too.
  std::map<int, int> hints{};
  // After this many broken points with no working one among them, the points between them are given up too.
  int broken_limit = 24;
};

Line draw_line(const SearchEvidence& evidence, LineSketch sketch);

// The points of the route strictly between two indices.
std::vector<Position> positions_between(const Route& route, int below, int above);

}  // namespace crashbisect::search

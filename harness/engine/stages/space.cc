#include "engine/stages/space.h"

#include <algorithm>

#include "base/error.h"

namespace crashbisect::engine {

Space::Space(const std::vector<Axis>& axes, const Point& good, const Point& bad, const Settings& settings,
             const Point& fixed)
    : bad_(bad),
      question_{.confidence = settings.confidence, .min_rate = settings.min_rate, .window = settings.window} {
  for (Axis axis : axes) {
    if (!bad.contains(axis.id)) continue;
    const auto index_at = [&](const Point& end) {
      const auto value = std::ranges::find(axis.values, end.at(axis.id));
      invariant(value != axis.values.end(), "an end's value is on its axis");
      return static_cast<int>(value - axis.values.begin());
    };
    const bool has_good = good.contains(axis.id);
    if (has_good && index_at(good) == index_at(bad)) continue;
    const bool reversed = has_good && index_at(good) > index_at(bad);
    if (reversed) std::ranges::reverse(axis.values);
    const bool goes_beyond = settings.window && !reversed &&
                             (axis.id.kind() == AxisKind::package || axis.id.kind() == AxisKind::python);
    if (!goes_beyond) axis.values.resize(index_at(bad) + 1);
    if (has_good) axis.values.erase(axis.values.begin(), axis.values.begin() + index_at(good));

    question_.dimensions.push_back(
        {static_cast<int>(axis.values.size()), has_good ? std::optional(0) : std::nullopt, index_at(bad)});
    question_.dimensions.back().seeks_fix = reversed && axis.id.shapes_environment();
    if (goes_beyond && fixed.contains(axis.id)) question_.dimensions.back().fixed = index_at(fixed);
    auto& indices = indices_.emplace_back();
    for (size_t i = 0; i < axis.values.size(); ++i) indices[axis.values[i]] = static_cast<int>(i);
    axes_.push_back(std::move(axis));
  }
  invariant(!axes_.empty(), "the ends of a search differ");
}

void Space::guess_edge(const std::vector<double>& weights) {
  search::Dimension& dimension = question_.dimensions.at(0);
  if (std::ssize(weights) != dimension.size) return;
  dimension.guess = weights;
  if (dimension.seeks_fix) std::reverse(dimension.guess.begin() + 1, dimension.guess.end());
}

std::optional<Point> Space::good() const {
  search::Position position;
  for (const search::Dimension& dimension : question_.dimensions) {
    if (!dimension.good) return std::nullopt;
    position.push_back(*dimension.good);
  }
  return point_at(position);
}

Point Space::point_at(const search::Position& position) const {
  Point point = bad_;
  for (size_t i = 0; i < axes_.size(); ++i) point[axes_[i].id] = axes_[i].values.at(position.at(i));
  return point;
}

std::optional<search::Position> Space::position_of(const Point& point) const {
  search::Position position;
  for (size_t i = 0; i < axes_.size(); ++i) {
    const auto value = point.find(axes_[i].id);
    if (value == point.end()) return std::nullopt;
    const auto index = indices_[i].find(value->second);
    if (index == indices_[i].end()) return std::nullopt;
    position.push_back(index->second);
  }
  if (point_at(position) != point) return std::nullopt;
  return position;
}

}  // namespace crashbisect::engine

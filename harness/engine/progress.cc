#include "engine/progress.h"

namespace crashbisect::engine {

Point telling_axes(const Plan& plan, Point point) {
  for (const Axis& axis : plan.axes) {
    if (axis.values.size() == 1) point.erase(axis.id);
  }
  constexpr size_t few_axes = 3;
  if (point.size() <= few_axes) return point;
  Point changed = point;
  std::erase_if(changed, [&](const auto& entry) {
    return plan.good.contains(entry.first) && plan.good.at(entry.first) == entry.second;
  });
  return changed.empty() ? point : changed;
}

}  // namespace crashbisect::engine

// Which crashes are the target's is itself learnt from trials. This says when that is in doubt in a way that
// could move the edge, and where more trials settle it.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/history/target_rule.h"
#include "search/search.h"

namespace crashbisect::engine {

struct PositionCount : PointCount {
  std::map<std::string, int> provisional_endings{};  // by signature
};

using PositionCounts = std::map<search::Position, PositionCount>;

// Refers to `counts`, which must outlive it.
class SignatureAttribution {
 public:
  SignatureAttribution(const PositionCounts& counts, const search::Position& bad_end);

  // The first position that could move the edge although it has only provisional hits.
  [[nodiscard]] std::optional<search::Position> doubted(bool window) const;
  // Where a trial may clear that position. Nothing once its crash looks like another bug.
  [[nodiscard]] std::optional<search::Position> position_to_try(const search::Position& doubted) const;
  // Whether the bad end needs more trials to show which of several crashes is its commonest.
  [[nodiscard]] bool needs_ranking() const;
  // Whether the position crashes about as often as the bad end does, in ways that the target has replaced.
  [[nodiscard]] bool crashes_like_bad_end(const search::Position& position) const;

 private:
  [[nodiscard]] bool much_rarer(const PositionCount& count) const;
  [[nodiscard]] bool rises_with_target(const PositionCount& count) const;

  const PositionCounts& counts_;
  search::Position bad_end_;
  PositionCount bad_;
};

}  // namespace crashbisect::engine

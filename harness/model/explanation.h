// What `explain` found out about a crash or a hang.
#pragma once

#include <string>
#include <vector>

#include "base/stored.h"
#include "model/stack.h"

namespace crashbisect::inline model {

NAMED_ENUM(FaultKind, none, double_free, use_after_free, overflow, deadlock)

struct RoleStack {
  std::string role{};  // "fault", "free", "allocation", "holds", "waits"
  Thread thread{};
  STORED(role, thread)
};

struct Explanation {
  FaultKind kind = FaultKind::none;
  int seen = 0;  // in how many trials
  std::vector<RoleStack> stacks{};
  STORED(kind, seen, stacks)
};

}  // namespace crashbisect::inline model

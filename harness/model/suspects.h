// The commits most likely to have brought or fixed a crash, guessed without building any.
#pragma once

#include <string>
#include <vector>

#include "base/stored.h"

namespace crashbisect::inline model {

struct SuspectCommit {
  std::string id{};
  std::string subject{};
  double score = 0;
  std::string why{};
  STORED(id, subject, score, why)
};

struct Suspects {
  std::vector<SuspectCommit> introduced{};  // both lists have the likeliest first
  std::vector<SuspectCommit> fixed{};
  STORED(introduced, fixed)
};

}  // namespace crashbisect::inline model

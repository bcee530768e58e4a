// What `verify` is asked to try, and what it found.
#pragma once

#include "base/stored.h"
#include "model/axis.h"

namespace crashbisect::inline model {

struct VerifySettings {
  Point candidate{};
  STORED(candidate)
};

struct Verdict {
  double confidence = 0;
  STORED(confidence)
};

}  // namespace crashbisect::inline model

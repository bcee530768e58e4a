// What `reduce` is asked to do, and what it made.
#pragma once

#include <string>

#include "base/stored.h"

namespace crashbisect::inline model {

struct ReduceSettings {
  std::string output{};
  STORED(output)
};

struct Reduction {
  std::string file{};
  std::string script{};
  STORED(file, script)
};

}  // namespace crashbisect::inline model

// What a run found, in sentences. They have literals, see escape.h.
#pragma once

#include <string>
#include <vector>

#include "model/summary.h"

namespace crashbisect {

struct Finding {
  std::string title;
  std::string verdict;               // the answer itself
  std::vector<std::string> details;  // what qualifies it, and what to do
};

Finding finding_of(const RunRecord& record);

}  // namespace crashbisect

// What a run found, in sentences. Names and values in them are marked with `as_literal`.
#pragma once

#include <string>
#include <vector>

#include "model/summary.h"

namespace crashbisect::report {

struct FindingText {
  std::string title;
  std::string verdict;               // the answer itself
  std::vector<std::string> details;  // what qualifies it, and what to do
};

FindingText finding_of(const RunRecord& record);

}  // namespace crashbisect::report

#include <nlohmann/json.hpp>

#include "report/view/sections.h"

namespace crashbisect::report {

Section reduction_section(const RunRecord&) { return {}; }

void add_reduction_json(nlohmann::ordered_json&, const RunRecord&) {}

}  // namespace crashbisect::report

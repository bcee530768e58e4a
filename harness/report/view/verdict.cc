#include <nlohmann/json.hpp>

#include "report/view/sections.h"

namespace crashbisect::report {

Section verdict_section(const RunRecord&) { return {}; }

void add_verdict_json(nlohmann::ordered_json&, const RunRecord&) {}

}  // namespace crashbisect::report

#include <nlohmann/json.hpp>

#include "report/view/sections.h"

namespace crashbisect::report {

Section explanation_section(const RunRecord&) { return {}; }

void add_explanation_json(nlohmann::ordered_json&, const RunRecord&) {}

}  // namespace crashbisect::report

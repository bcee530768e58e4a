#include <nlohmann/json.hpp>

#include "report/view/sections.h"

namespace crashbisect::report {

Section suspects_section(const RunRecord&) { return {}; }

void add_suspects_json(nlohmann::ordered_json&, const RunRecord&) {}

}  // namespace crashbisect::report

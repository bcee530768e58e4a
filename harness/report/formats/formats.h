// The formats behind render_report. Each takes a record that is already shareable.
#pragma once

#include <string>

#include "model/summary.h"

namespace crashbisect::report {

std::string json_report(const RunRecord& record);
std::string markdown_report(const RunRecord& record);
std::string html_report(const RunRecord& record);
std::string junit_report(const RunRecord& record);

}  // namespace crashbisect::report

// The formats behind render_report. Each takes a record that is already shareable.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "model/event.h"
#include "model/summary.h"

namespace crashbisect::report {

std::string json_report(const RunRecord& record);
std::string markdown_report(const RunRecord& record);
std::string html_report(const RunRecord& record);
std::string junit_report(const RunRecord& record);

// Everything but `count` and `target`, which an event doesn't know.
nlohmann::ordered_json event_json(const Event& event);

// Indented, with a final newline. Bytes that aren't UTF-8 become U+FFFD.
std::string json_text(const nlohmann::ordered_json& value);

}  // namespace crashbisect::report

// An event as the public JSON has it, in reports and in `triage --json`.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "model/event.h"

namespace crashbisect::report {

// Everything but `count` and `target`, which an event doesn't know.
nlohmann::ordered_json event_json(const Event& event);

// Indented, with a final newline. Bytes that aren't UTF-8 become U+FFFD.
std::string json_text(const nlohmann::ordered_json& value);

}  // namespace crashbisect::report

// An event's identity across runs, machines and versions.
#pragma once

#include <string>
#include <string_view>

#include "model/event.h"

namespace crashbisect::crash {

// Fills in `signature`, `module` and, unless it is set, `family`.
void sign_event(Event& event);

// `message` without what varies from run to run: numbers, addresses, paths, white space, a check's values.
std::string stable_message(std::string_view message);

// The innermost Python function of the faulting thread that isn't the standard library's, or empty.
std::string python_place(const Event& event);

}  // namespace crashbisect::crash

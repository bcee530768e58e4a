// Tells the user what masking took out of a report, and what it left that may be a secret all the same.
#pragma once

#include <map>
#include <string>

namespace crashbisect::report {

// `files` maps a name to its content. Returns whole lines, or nothing if there is nothing to say.
std::string review_secrets(const std::map<std::string, std::string>& files);

}  // namespace crashbisect::report

// Yes-or-no questions to the user.
#pragma once

#include <string>

namespace crashbisect::cli {

// Whether standard input is a terminal, and we aren't a background job of it.
bool can_ask();

// Prints "QUESTION [y/N] " and waits for a line. Only "y" and "yes" agree. Without `can_ask()` it prints
// nothing and returns false. Throws Interrupted on Ctrl-C.
bool ask_yes_or_no(const std::string& question);
// The same, but no answer within `seconds` counts as no.
bool ask_yes_or_no(const std::string& question, double seconds);

}  // namespace crashbisect::cli

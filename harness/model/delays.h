// The modes of the delay library (trial/injected/delays.c), which makes races more frequent. No one mode
// suits every race, and the wrong one can hide it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::inline model {

// A trial that has this variable gets the mode that it names, which is how a recipe can ask for one.
inline constexpr const char* delay_mode_variable = "CRASHBISECT_DELAY_MODE";

// Values for `Conditions::delays`, the likeliest to help first.
std::vector<std::string> delay_modes();

// "worker threads sleep for up to 1 ms after 1 free in 20". Only the name of a mode that we don't know.
std::string describe_delays(std::string_view mode);

// The value of CRASHBISECT_DELAYS that selects the mode. Throws Error for a mode that we don't know.
std::string delay_settings(std::string_view mode);

}  // namespace crashbisect::inline model

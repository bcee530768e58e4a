// Finds the tests that pytest skipped, since a trial that skipped the crashing test shows nothing.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "model/launch.h"

namespace crashbisect::trial {

// Has pytest list its skipped tests, if the command may run it.
void ask_for_skipped_tests(Launch& request);

// See Observation::skipped_tests. Reads the test files, which pytest names relative to `cwd`.
std::vector<std::string> skipped_tests_in(std::string_view output, const fs::path& cwd);

}  // namespace crashbisect::trial

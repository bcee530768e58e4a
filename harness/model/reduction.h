// What `reduce` is asked to do, and what it made.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/stored.h"

namespace crashbisect::inline model {

// A name in Launch::limits. The trial's process gets SIGALRM after this many seconds.
inline constexpr const char* seconds_limit = "seconds";

struct ReduceSettings {
  std::string output{};        // an absolute path
  std::string typed_output{};  // the same, as reports name it
  bool isolate = true;
  double most_seconds = 0;  // of trials, after which the best so far is measured; 0 is no limit
  // The script's name in the job's folder. Empty for pytest, whose tests are reduced instead.
  std::string script{};
  std::string folder{};                        // where local modules are looked for; empty for a recipe
  std::map<std::string, std::string> files{};  // a recipe's Python files: name -> content
  std::vector<std::string> data_files{};       // the names of a recipe's other files
  // A candidate's command is these three. `launcher` alone, such as "python -u", also runs the result.
  std::vector<std::string> launcher{};
  std::vector<std::string> program{};  // "train.py", or "-m" and a module
  std::vector<std::string> arguments{};
  STORED(output, typed_output, isolate, script, folder, files, data_files, launcher, program, arguments)
};

struct Reduction {
  std::string file{};
  std::string script{};                          // empty for pytest
  std::map<std::string, std::string> modules{};  // local modules that could not be inlined: name -> content
  std::vector<std::string> tests{};
  std::vector<std::string> launcher{};  // for pytest, all of the command that runs `tests`
  std::vector<std::string> arguments{};
  int from = 0;  // lines, or tests
  int to = 0;
  // What the result was seen to crash without.
  std::vector<std::string> dropped_modules{};
  std::vector<std::string> dropped_packages{};
  std::vector<std::string> dropped_files{};
  std::vector<std::string> dropped_variables{};
  bool finished = false;  // if not, it is the best so far, and hasn't been measured in full
  bool amplified = false;
  int hits = 0;
  int trials = 0;
  int good_crashes = 0;  // of any kind
  int good_passes = 0;
  int good_trials = 0;
  std::string failure{};  // why the job can't be reduced

  // Whether it can stand in for the user's job.
  [[nodiscard]] bool holds() const { return failure.empty() && hits > 0 && good_crashes == 0; }
  // Whether it takes the original's place in reports and bundles.
  [[nodiscard]] bool replaces_job() const { return finished && holds(); }
  STORED(file, script, modules, tests, launcher, arguments, from, to, dropped_modules, dropped_packages,
         dropped_files, dropped_variables, finished, amplified, hits, trials, good_crashes, good_passes,
         good_trials, failure)
};

}  // namespace crashbisect::inline model

// How to run a side again without crashbisect.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/summary.h"

namespace crashbisect::report {

// They stand in commands and variables for what each trial gets anew.
inline constexpr std::string_view trial_dir_slot = "@TRIAL_DIR@";
inline constexpr std::string_view port_slot = "@PORT@";

struct Reproduction {
  std::string side;  // "bad" or "good"
  const Cell* cell = nullptr;
  const Lock* lock = nullptr;  // null if the workload ran as it is
  Point point;                 // with the settings that amplified the crash
  std::vector<std::string> command;
  std::vector<std::string> setup;
  std::vector<std::string> reset;
  std::map<std::string, std::string> variables;
  std::vector<std::string> unset;
  std::map<std::string, std::string> limits;
};

// The bad side, then the good one, as far as the run has them.
std::vector<Reproduction> reproductions_of(const RunRecord& record);

// The name under which the workload's script or code is saved; empty if it has neither.
std::string saved_script_name(const RunRecord& record);
// Enough trials to see this cell's crash again.
int trials_to_reproduce(const Cell* bad);
// "3.9" of "3.9.18": a patch release is seldom to be had, and seldom matters.
std::string minor_python(const std::string& version);
// The lock's packages as pip takes them, and as micromamba does.
std::vector<std::string> pip_requirements(const Lock& lock, const Recipe& recipe);
std::vector<std::string> conda_specs(const Lock& lock);
// The recipe's sources as options of pip and uv, less those that need a secret.
std::vector<std::string> source_options(const Sources& sources);
// "-c NAME" for each of the lock's channels.
std::vector<std::string> channel_options(const Lock& lock);

// Quoted for a shell, which is left to fill in the slots, and the home folder and user name in a path.
std::string shell_words(std::vector<std::string> words);
// Shell commands that install one side and count how its trials end.
std::string reproduction_commands(const RunRecord& record, const Reproduction& side);

// What someone on another machine lacks, in sentences.
std::vector<std::string> obstacles_of(const RunRecord& record);

}  // namespace crashbisect::report

// The flags that `run` and `bisect` share, and how typed values become numbers.
#pragma once

#include "cli/command.h"
#include "model/plan.h"
#include "recipe/load.h"

namespace crashbisect::cli {

// Those of every command that reruns a job.
struct ProtectionFlags {
  bool in_place = false;
  bool network = false;
  std::vector<std::string> keep_writes;
  std::string write_limit;
};

std::vector<Option> protection_options(ProtectionFlags& flags);
// `settings`, with what the flags change or add.
ProtectionSettings with_protection_flags(ProtectionSettings settings, const ProtectionFlags& flags);

struct SharedFlags {
  recipe::RecipeFlags recipe;
  std::string jobs;
  std::string results;
  std::string cache;
  std::string executor;
  SlurmSettings slurm;
  ProtectionFlags protection;
  bool json = false;
  bool no_trace = false;
  bool share_gpus = false;
  bool dry_run = false;
  bool pre_releases = false;
};

// The recipe argument, then `own`, then the shared options.
std::vector<Option> with_shared_options(SharedFlags& flags, std::vector<Option> own);
Settings shared_settings(const SharedFlags& flags, Mode mode);

inline constexpr int most_trials = 100'000'000;

// Each throws UserError naming the flag.
int read_count(const std::string& flag, const std::string& typed, int most);
// "0.05" or "5%".
double read_rate(const std::string& flag, const std::string& typed);
double read_confidence(const std::string& typed);
// A number of trials or a duration. The other kind of limit is lifted.
void read_budget(const std::string& typed, Settings& settings);

}  // namespace crashbisect::cli

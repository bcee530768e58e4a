// All that a run needs, stored before anything is installed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/stored.h"
#include "model/axis.h"
#include "model/note.h"
#include "model/protection.h"
#include "model/recipe.h"
#include "model/reduction.h"
#include "model/verdict.h"

namespace crashbisect::inline model {

NAMED_ENUM(Mode, run, bisect, explain, reduce, verify, diagnose)
enum class ExecutorKind { local, slurm };

struct SlurmSettings {
  std::string partition{};
  std::string account{};
  std::string time{};
  std::string gpus{};                  // as sbatch's --gpus takes it
  std::vector<std::string> options{};  // more sbatch options
  STORED(partition, account, time, gpus, options)
};

struct Settings {
  Mode mode = Mode::run;
  int trials = 20;  // per point of a `run`
  bool until_hit = false;
  double confidence = 0.99;
  double min_rate = 0.01;
  double exclude_rate = 0;   // 0 leaves it to the search
  int budget_trials = 3000;  // 0 is no limit
  double budget_seconds = 0;
  bool window = false;
  bool commits = false;
  bool amplify = false;
  bool trace = true;
  bool share_gpus = false;
  int jobs = 1;
  ExecutorKind executor = ExecutorKind::local;
  SlurmSettings slurm{};
  std::string cache{};
  bool quick = false;         // stop at the edge, without confirming its safe side
  bool auto_amplify = false;  // amplify once the crash proves rare
  bool pre_releases = false;
  ReduceSettings reduce{};
  VerifySettings verify{};
  bool strict = false;  // of a `run`: anything but a pass fails it
  ProtectionSettings protection{};
  STORED(mode, trials, until_hit, confidence, min_rate, exclude_rate, budget_trials, budget_seconds, window,
         commits, amplify, trace, share_gpus, jobs, executor, slurm, cache, quick, auto_amplify, pre_releases,
         reduce, verify, strict, protection)
};

struct Machine {
  std::string os{};
  std::string kernel{};
  std::string libc{};
  std::string cpu{};
  int cores = 0;
  std::uint64_t memory = 0;
  std::vector<std::string> gpus{};
  std::string gpu_driver{};
  std::map<std::string, std::string> limits{};
  // Kept so that reports can take them out.
  std::string host{};
  std::string user{};
  std::string home{};
  STORED(os, kernel, libc, cpu, cores, memory, gpus, gpu_driver, limits, host, user, home)
};

// The git checkout that a wrapped job ran in.
struct Checkout {
  std::string commit{};
  bool dirty = false;
  STORED(commit, dirty)
};

// What a later step takes over from the run that it started from.
struct EarlierRun {
  std::string run{};            // its id; empty if there is none
  std::vector<Event> target{};  // how its hits ended
  Conditions conditions{};      // those under which the bad point hit most
  int hits = 0;                 // at the bad point, under those conditions
  int trials = 0;
  STORED(run, target, conditions, hits, trials)
};

// What ties the runs of one `diagnose` together. The first, of Mode::diagnose, catches the crash.
struct Diagnosis {
  std::string run{};                      // the first run's id; empty outside a diagnosis
  std::vector<std::string> skipped{};     // "explain", "reduce"
  bool only_bisect = false;               // it is a `bisect` that was given no ends
  std::optional<Conditions> amplifier{};  // under which the crash was caught, if it took one
  STORED(run, skipped, only_bisect, amplifier)
};

struct Plan {
  std::string id{};
  std::string created{};
  std::string tool_version{};
  std::vector<std::string> command_line{};
  Recipe recipe{};
  Settings settings{};
  std::vector<Axis> axes{};     // the fixed ones too, with their one value
  std::vector<Point> points{};  // of a `run`
  Point good{};                 // of a `bisect`; lacks the axes whose good end is still to be found
  Point bad{};
  std::map<std::string, std::string> workload_hashes{};  // path -> SHA-256
  Machine machine{};
  Checkout checkout{};
  std::vector<Note> notes{};  // what the user should know about how the plan was made
  EarlierRun earlier{};
  Point fixed{};  // with --window: a newer release that the user named as good
  Diagnosis diagnosis{};
  STORED(id, created, tool_version, command_line, recipe, settings, axes, points, good, bad, workload_hashes,
         machine, checkout, notes, earlier, fixed, diagnosis)
};

// Whether points need an environment built, as all do but a wrapped command that runs as it is.
bool needs_environment(const Plan& plan);

// Whether what its trials write is thrown away.
bool has_private_view(const Plan& plan);

// The name of a recipe's script or code in the trial's folder, or "".
std::string script_name(const Workload& workload);

// The axes of `point` that vary; among many, those that have left the good end.
Point telling_axes(const Plan& plan, Point point);

}  // namespace crashbisect::inline model

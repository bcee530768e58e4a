// What a worker is asked to do, and what it saw.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/axis.h"
#include "model/stack.h"

namespace crashbisect::inline model {

// What moves a race's rate besides the point. Trials under unlike conditions are never pooled.
struct Conditions {
  bool traced = true;
  int jobs = 1;
  std::string amplifier{};  // "env.MALLOC_PERTURB_=165": a setting beyond the point's own, or empty

  auto operator<=>(const Conditions&) const = default;
};

// What replaces parts of the recipe's workload in a trial. Empty is the workload as the user gave it.
struct WorkloadEdit {
  std::vector<std::string> command{};          // replaces the command and its arguments
  std::map<std::string, std::string> files{};  // name in the trial's folder -> content

  auto operator<=>(const WorkloadEdit&) const = default;
};

// The whole identity of a trial. Only trials with equal specs are pooled.
struct TrialSpec {
  Point point{};
  Conditions conditions{};
  WorkloadEdit workload{};

  auto operator<=>(const TrialSpec&) const = default;
};

// Only the worker knows these two, so it puts them in wherever argv, reset, cwd or a variable has the mark.
inline constexpr std::string_view trial_dir_mark = "\x01trial_dir\x01";
inline constexpr std::string_view port_mark = "\x01port\x01";

// Self-contained: a worker on another node needs nothing else.
struct Launch {
  std::int64_t id = 0;
  std::vector<std::string> argv{};
  std::map<std::string, std::string> variables{};  // the complete set
  std::string cwd{};                               // empty: the trial's own folder
  bool private_home = false;                       // HOME and TMPDIR are new, empty folders
  std::map<std::string, std::string> files{};      // name in the trial's folder -> file or folder to copy
  std::vector<std::string> inputs{};               // linked into the trial's folder by their last name
  std::vector<std::string> reset{};                // a command to run first; its failure is `unsupported`
  double timeout = 0;                              // seconds; 0 is none
  double stall = 0;
  double survive = 0;
  bool trace = true;
  std::map<std::string, std::string> limits{};  // memlock, stack, nofile, nproc, as -> "64K", "unlimited"
  std::string user{};
  int gpus = -1;  // how many the trial gets to itself; -1 leaves the devices as they are
};

enum class Ending {
  exited,
  signaled,
  timed_out,
  stalled,
  survived,     // still making progress when its time was up
  unsupported,  // this machine can't run it: see `reason`
  failed,       // our own machinery failed (a full disk, a missing program): see `reason`; never a verdict
  cancelled,
  lost,  // the worker or its job vanished; to be run again
};

// A fatal signal in any process of the trial's tree, seen by the tracer.
struct Fault {
  int signal = 0;
  std::string code{};  // "SEGV_MAPERR"
  std::optional<std::uint64_t> address{};
  std::string sender{};   // "kernel", "self", "parent", "another process"
  std::string process{};  // its command name
  bool in_child = false;
  bool stack_overflow = false;
};

// A Python that the tracer saw start, with what decides where its packages come from.
struct PythonStart {
  std::vector<std::string> argv{};  // the first few words; the very first is a full path
  std::string cwd{};
  std::string python_path{};
  bool is_command = false;  // the trial's own command, rather than something that it started
};

struct Observation {
  std::int64_t id = 0;
  Ending ending = Ending::exited;
  int exit_code = 0;
  int signal = 0;      // for `signaled`; never one that we sent
  double started = 0;  // seconds since 1970, by the clock of its node
  double seconds = 0;
  double longest_silence = 0;
  std::string output{};  // head and tail, bounded; valid UTF-8
  std::string errors{};
  bool traced = false;
  std::string reason{};  // for `unsupported`, `failed` and `lost`; else why tracing was denied
  std::optional<Fault> fault{};
  std::vector<Thread> threads{};  // at the fault or the hang, the faulting one first; handlers not yet run
  std::vector<std::string> libraries{};
  std::string oom_evidence{};  // empty unless the kernel's out-of-memory killer is known to have struck
  std::string node{};
  // Of the last Python to exit that no other Python had started. `python train.py | tee log` hides it.
  int python_exit_code = 0;
  std::vector<PythonStart> pythons{};  // the first few that differ; checked, and never stored

  [[nodiscard]] bool hides_failure() const {
    return ending == Ending::exited && exit_code == 0 && python_exit_code != 0;
  }
};

}  // namespace crashbisect::inline model

// Loads our own libraries into a job: the one that delays threads, the heap guard, and the sandbox's.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "model/launch.h"
#include "model/trial.h"

namespace crashbisect::trial {

// Lives as long as one trial.
class Injection {
 public:
  // Adds to the launch's variables what its `delays`, `heap_guarded` and private view need.
  explicit Injection(Launch& launch);
  // Adds what the libraries recorded, and takes their frames out of the stacks, so that a crash has the same
  // signature with them and without.
  void collect(Observation& seen) const;

 private:
  void add_guard(Launch& launch);
  void add_sandbox_library(Launch& launch);
  fs::path library(const std::string& name, const Launch& launch);
  void preload(const std::string& name, Launch& launch);
  const fs::path& own_folder();

  std::optional<TempDir> own_folder_;  // every user can read it
  fs::path guard_records_;             // empty without the guard
  fs::path import_list_;
  fs::path cwd_;
};

}  // namespace crashbisect::trial

// What the guard (guard/guard.h) recorded in a trial, and what follows from it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "model/trial.h"

namespace crashbisect::trial {

struct GuardRecord {
  std::map<std::string, std::string> values{};
  std::vector<RoleStack> stacks{};  // their native frames have no names yet

  // "" and 0 if the record lacks the key.
  [[nodiscard]] std::string text(const std::string& key) const;
  [[nodiscard]] long long number(const std::string& key) const;
};

// Skips what it doesn't understand: the job's memory was corrupt when the record was written.
GuardRecord parse_guard_record(std::string_view text);

// From the waits that were going on when a job was stopped, and all of its threads at that time. A deadlock
// if some thread can never go on; else `none`, with the locks that a main thread was waiting for, if any.
std::optional<Explanation> explain_waits(const std::vector<GuardRecord>& waits,
                                         const std::vector<Thread>& threads);

// The first heap error in `folder`, or else what the trial hung on. `cwd` is where the job ran.
std::optional<Explanation> read_guard_records(const fs::path& folder, const Observation& seen,
                                              const fs::path& cwd);

}  // namespace crashbisect::trial

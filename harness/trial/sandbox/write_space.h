// The disk space that holds what a trial writes, and the limit on it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "model/protection.h"
#include "trial/sandbox/calls.h"
#include "trial/worker/confinement.h"

namespace crashbisect::trial {

// The first usual place for temporary files that is on a disk, and that the trial can use.
fs::path place_for_writes(const Protection& protection, const std::optional<Account>& account);

class WriteLimit {
 public:
  // It limits how much the `folders` grow. The first of them decides how much space is free.
  WriteLimit(const Protection& protection, std::vector<std::string> folders);

  [[nodiscard]] std::uint64_t bytes() const { return limit_; }
  // Measures now and then, so that measuring takes little of the time. Files that the processes hold open
  // after deleting them count too. Returns the largest file's path if the limit is passed.
  std::optional<std::string> check(const std::function<std::vector<pid_t>()>& processes);
  [[nodiscard]] Refusal refusal(const std::string& largest_file) const;

 private:
  std::vector<std::string> folders_;
  std::uint64_t limit_;
  std::uint64_t at_start_ = 0;
  double next_check_;
};

}  // namespace crashbisect::trial

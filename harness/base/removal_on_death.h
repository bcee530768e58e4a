// Removes files that must not outlive us, even if we are killed.
#pragma once

#include <sys/types.h>

#include <vector>

#include "base/descriptor.h"
#include "base/files.h"

namespace crashbisect::inline base {

// Starts a process that removes `paths` if ours dies while this object exists. At the normal end of its scope
// it removes nothing, since their owner can then do that itself.
class RemovalOnDeath {
 public:
  explicit RemovalOnDeath(const std::vector<fs::path>& paths);
  RemovalOnDeath(const RemovalOnDeath&) = delete;
  RemovalOnDeath& operator=(const RemovalOnDeath&) = delete;
  ~RemovalOnDeath();

 private:
  Pipe alive_ = make_pipe();  // the remover waits for this to close
  pid_t remover_ = 0;
};

}  // namespace crashbisect::inline base

// The stacks in a core file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/stack.h"
#include "model/trial.h"

namespace crashbisect::inspect {

struct CoreStacks {
  std::string command{};
  std::optional<Fault> fault{};   // none if the process wasn't dying of a crash signal
  std::vector<Thread> threads{};  // the one that dumped comes first
  std::vector<std::string> libraries{};
  std::vector<std::string> problems{};  // sentences about what is missing, and what to do
};

// By its header; a compressed file by its name, as coredumpctl gives it: core.NAME.UID.BOOT.PID.TIME.zst.
bool is_core_file(const std::string& path);

// The file may be compressed with zstd, xz, lz4 or gzip. Throws UserError if it is no core, or is damaged.
CoreStacks read_core(const std::string& path);

}  // namespace crashbisect::inspect

// Which packages a crash points at, in the order worth searching them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "env/probe.h"
#include "model/summary.h"

namespace crashbisect::plan {

struct SuspectPackage {
  AxisId axis{};  // a package, or python
  std::string version{};
  std::vector<std::string> followers{};  // released together with it, as jax is with jaxlib
  // It took part in the crash without being a dependency of the first suspect, so the crash may need both.
  bool independent = false;
  bool on_stack = false;
};

// What a crash shows of where it happened.
struct CrashTraces {
  std::vector<Event> events{};           // the commonest first
  std::vector<std::string> libraries{};  // loaded into the process
};

// The installed package that has a file, or "".
using OwnerOf = std::function<std::string(const std::string& file)>;

// The owners of the native frames, then of the Python frames, then what they depend on, then Python itself.
std::vector<SuspectPackage> rank_suspect_packages(const CrashTraces& traces, const env::Inventory& installed,
                                                  const std::string& python, const OwnerOf& owner_of);

}  // namespace crashbisect::plan

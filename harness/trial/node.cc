#include "trial/node.h"

#include <sys/utsname.h>

#include "base/process.h"

namespace crashbisect {

std::string node_name() {
  utsname system{};
  uname(&system);
  return variable("SLURMD_NODENAME").value_or(system.nodename);
}

}  // namespace crashbisect

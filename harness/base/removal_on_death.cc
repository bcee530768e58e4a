#include "base/removal_on_death.h"

#include <sys/wait.h>

#include <cerrno>
#include <csignal>

#include "base/process.h"

namespace crashbisect::inline base {

RemovalOnDeath::RemovalOnDeath(const std::vector<fs::path>& paths) {
  // `command -p` finds rm whatever the user's PATH is.
  std::vector<std::string> argv{"/bin/sh", "-c",
                                R"(trap '' HUP INT TERM; read -r _; command -p rm -rf -- "$@")", "sh"};
  for (const fs::path& path : paths) argv.push_back(fs::absolute(path));
  remover_ = spawn({.argv = argv, .variables = {}, .input = alive_.read.get()});
}

RemovalOnDeath::~RemovalOnDeath() {
  kill(remover_, SIGKILL);
  while (waitpid(remover_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace crashbisect::inline base

// Gives an isolated trial a network of its own, with only a loopback, so that trials which run at once can
// use the same ports. It is the sandbox that keeps them from other servers, also where namespaces are
// forbidden.
#pragma once

#include <string>

namespace crashbisect::trial {

class OwnNetwork {
 public:
  OwnNetwork();

  // Moves this process into new namespaces. Safe between fork and exec. Returns 0 or an errno.
  [[nodiscard]] int enter() const;

 private:
  std::string user_map_;
  std::string group_map_;
};

}  // namespace crashbisect::trial

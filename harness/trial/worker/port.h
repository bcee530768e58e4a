// A free loopback port for one trial.
#pragma once

#include "base/descriptor.h"

namespace crashbisect::trial {

// While it lives no other trial on this machine gets the port, whichever run it belongs to.
class PortClaim {
 public:
  PortClaim();
  [[nodiscard]] int port() const { return port_; }

 private:
  Descriptor claim_;
  int port_ = 0;
};

}  // namespace crashbisect::trial

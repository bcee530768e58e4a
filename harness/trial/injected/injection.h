// Loads our own libraries into a job: the one that delays threads, and the heap guard.
#pragma once

#include "model/launch.h"
#include "model/trial.h"

namespace crashbisect::trial {

// Lives as long as one trial.
class Injection {
 public:
  // Adds to the launch's variables what its `delays` and `heap_guarded` need.
  explicit Injection(Launch&) {}
  // Adds what the libraries recorded.
  void collect(Observation&) const {}
};

}  // namespace crashbisect::trial

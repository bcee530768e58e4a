// One finished trial, as it is stored.
#pragma once

#include "model/trial.h"

namespace crashbisect::inline model {

struct TrialRecord {
  TrialSpec spec{};
  bool crowded = false;       // it overlapped a build
  bool tentative = false;     // it ran out of time, but may only have been slow
  bool unbuildable = false;   // nothing ran; the observation has only the reason
  bool fell_back = false;     // its framework said that it found no accelerator
  Observation observation{};  // ids count up in launch order
};

}  // namespace crashbisect::inline model

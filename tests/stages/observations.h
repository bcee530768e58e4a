// How scripted trials end.
#pragma once

#include <csignal>
#include <string>

#include "model/trial.h"

namespace crashbisect::engine {

inline Observation passing(double seconds = 1) { return {.seconds = seconds}; }

inline Observation segfault_in(const std::string& function, double seconds = 0.1) {
  return {
      .ending = Ending::signaled,
      .signal = SIGSEGV,
      .seconds = seconds,
      .fault = Fault{.signal = SIGSEGV, .code = "SEGV_MAPERR", .sender = "kernel"},
      .threads = {{.faulting = true, .native_frames = {{.module = "/env/libx.so", .function = function}}}}};
}

inline Observation heap_abort(const std::string& message) {
  return {.ending = Ending::signaled, .signal = SIGABRT, .seconds = 0.1, .errors = message + "\n"};
}

inline Point lib_at(int minor) { return {{"lib", "1." + std::to_string(minor)}}; }

}  // namespace crashbisect::engine

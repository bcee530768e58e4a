// Decides when a running trial has timed out, stalled or survived. Times are seconds since it started.
#pragma once

#include <functional>
#include <optional>

#include "model/launch.h"

namespace crashbisect::trial {

class Deadlines {
 public:
  // `cpu_seconds` gives what the trial's processes have used so far. It is asked twice at most.
  Deadlines(const Launch& request, std::function<double()> cpu_seconds);

  void saw_output(double now);
  // After a crash, gives a trial without time limits a stall limit, since a pool waits forever for a dead
  // worker.
  void saw_crash(double now);

  // How the trial ends, if it is to end now.
  std::optional<Ending> check(double now);
  // When `check` is due again; infinity if never.
  [[nodiscard]] double next() const;
  [[nodiscard]] double longest_silence(double now) const;

 private:
  [[nodiscard]] bool made_progress() const;

  double timeout_;
  double stall_;
  double survive_;
  double progress_from_;  // to survive, a trial must print or use the CPU after this time
  std::function<double()> cpu_seconds_;
  std::optional<double> cpu_before_;
  double last_output_ = 0;
  double longest_silence_ = 0;
};

}  // namespace crashbisect::trial

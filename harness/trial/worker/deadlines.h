// Decides when a running trial has timed out, stalled or survived. Times are those of its RunningClock.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "model/launch.h"
#include "trial/worker/activity.h"

namespace crashbisect::trial {

// The seconds for which a trial has been able to run. It leaves out the time during which the job was
// stopped, or we were, or the whole machine was.
class RunningClock {
 public:
  // The longest that the caller may wait between two calls of `advance`.
  static constexpr double tick = 0.2;

  explicit RunningClock(double now = 0) : last_(now) {}
  void advance(double now, bool job_is_stopped);
  [[nodiscard]] double seconds() const { return seconds_; }

 private:
  double last_;
  double seconds_ = 0;
};

class Deadlines {
 public:
  // `sample` is asked about eight times within the shortest limit, and at least every five seconds.
  Deadlines(const Launch& request, std::function<Activity()> sample);

  void saw_output(double now, std::string_view bytes);
  // After a crash, gives a trial without time limits an idle limit, since a pool waits forever for a dead
  // worker.
  void saw_crash(double now, const Fault& fault);

  // How the trial ends, if it is to end now.
  std::optional<Ending> check(double now);
  // When `check` is due again; infinity if never.
  [[nodiscard]] double next() const;
  [[nodiscard]] double longest_silence(double now) const;
  // See Observation::idle. Call it after `check`.
  [[nodiscard]] bool is_idle(double now) const;

 private:
  struct Sample {
    double time = 0;
    Activity activity{};
  };

  [[nodiscard]] double next_limit() const;
  [[nodiscard]] double next_sample() const;
  void take_sample(double now);
  [[nodiscard]] bool made_progress() const;

  double timeout_;
  double stall_;
  double survive_;
  double idle_;
  double progress_from_;  // to survive, a trial must work after this time
  std::function<Activity()> sample_;
  Sample latest_;
  std::optional<Sample> at_progress_from_;
  OutputTrend trend_;  // since `progress_from_`
  double last_output_ = 0;
  double last_active_ = 0;  // printing or computing
  double longest_silence_ = 0;
};

}  // namespace crashbisect::trial

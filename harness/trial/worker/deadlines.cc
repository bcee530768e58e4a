#include "trial/worker/deadlines.h"

#include <algorithm>
#include <csignal>
#include <limits>
#include <utility>

namespace crashbisect::trial {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();
// Long enough for a job to wait on a slow disk or server, and short beside any `survive` that needs it.
constexpr double longest_progress_window = 120;
// Long enough for a parent to notice its dead worker and say so.
constexpr double idle_after_crash = 30;
// A child's SIGILL is mostly a probe of the CPU, after which the job may wait for anything.
constexpr double idle_after_probe = 600;
// A sample reads all of /proc, so a trial that ends well within its limits should see few or none.
constexpr double samples_per_limit = 8;
constexpr double shortest_sample_interval = 0.1;
constexpr double longest_sample_interval = 5;
// A stopped trial was idle if it did nothing for this share of its time, or for this many seconds.
constexpr double idle_share = 0.25;
constexpr double surely_idle = 30;
// A busy machine wakes us late, but seldom by this much.
constexpr double longest_lateness = 0.5;

double or_never(double seconds) { return seconds > 0 ? seconds : never; }

}  // namespace

void RunningClock::advance(double now, bool job_is_stopped) {
  const double passed = now - std::exchange(last_, now);
  if (!job_is_stopped) seconds_ += passed > tick + longest_lateness ? tick : passed;
}

Deadlines::Deadlines(const Launch& request, std::function<Activity()> sample)
    : timeout_(or_never(request.timeout)),
      stall_(or_never(request.stall)),
      survive_(or_never(request.survive)),
      idle_(or_never(request.idle)),
      // A shorter `stall` says how long the job may take over a step.
      progress_from_(stall_ < survive_ ? survive_ - stall_
                                       : std::max(survive_ / 2, survive_ - longest_progress_window)),
      sample_(std::move(sample)) {}

void Deadlines::saw_output(double now, std::string_view bytes) {
  longest_silence_ = longest_silence(now);
  last_output_ = last_active_ = now;
  if (at_progress_from_) trend_.add(bytes);
}

void Deadlines::saw_crash(double now, const Fault& fault) {
  const double limit = fault.signal == SIGILL ? idle_after_probe : idle_after_crash;
  if (timeout_ != never || stall_ != never || idle_ <= limit) return;
  idle_ = limit;
  last_active_ = now;
}

std::optional<Ending> Deadlines::check(double now) {
  if (now >= std::min(next_sample(), next_limit())) take_sample(now);
  if (now >= last_output_ + stall_ || now >= last_active_ + idle_) return Ending::stalled;
  if (now >= survive_ && survive_ <= timeout_) return made_progress() ? Ending::survived : Ending::stalled;
  if (now >= timeout_) return Ending::timed_out;
  return std::nullopt;
}

void Deadlines::take_sample(double now) {
  Sample sample{now, sample_()};
  // Over a very short time, one wake looks like work.
  const double seconds = std::max(now - latest_.time, shortest_sample_interval);
  if (has_computed(latest_.activity, sample.activity, seconds)) last_active_ = now;
  latest_ = std::move(sample);
  if (now >= progress_from_ && !at_progress_from_) at_progress_from_ = latest_;
}

bool Deadlines::made_progress() const {
  const auto& [since, before] = at_progress_from_.value();
  return latest_.time == since || has_computed(before, latest_.activity, latest_.time - since) ||
         trend_.shows_steps(has_main_thread_written(before, latest_.activity));
}

double Deadlines::next_limit() const {
  return std::min({timeout_, survive_, last_output_ + stall_, last_active_ + idle_});
}

double Deadlines::next_sample() const {
  const double limit = std::min({timeout_, survive_, stall_, idle_});
  if (limit == never) return never;
  const double interval =
      std::clamp(limit / samples_per_limit, shortest_sample_interval, longest_sample_interval);
  return std::min(latest_.time + interval, at_progress_from_ ? never : progress_from_);
}

double Deadlines::next() const { return std::min(next_limit(), next_sample()); }

double Deadlines::longest_silence(double now) const { return std::max(longest_silence_, now - last_output_); }

bool Deadlines::is_idle(double now) const {
  return now >= last_active_ + std::min({idle_, idle_share * now, surely_idle});
}

}  // namespace crashbisect::trial

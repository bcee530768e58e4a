#include "trial/worker/deadlines.h"

#include <algorithm>
#include <limits>

namespace crashbisect::trial {
namespace {

constexpr double never = std::numeric_limits<double>::infinity();
// Long enough for a job to wait on a slow disk or server, and short beside any `survive` that needs it.
constexpr double longest_progress_window = 120;
// Long enough for a parent to notice its dead worker and say so.
constexpr double silence_after_crash = 30;

double or_never(double seconds) { return seconds > 0 ? seconds : never; }

}  // namespace

Deadlines::Deadlines(const Launch& request, std::function<double()> cpu_seconds)
    : timeout_(or_never(request.timeout)),
      stall_(or_never(request.stall)),
      survive_(or_never(request.survive)),
      // A `stall` shorter than `survive` already checks for progress, so we don't.
      progress_from_(stall_ < survive_ ? never : std::max(survive_ / 2, survive_ - longest_progress_window)),
      cpu_seconds_(std::move(cpu_seconds)) {}

void Deadlines::saw_output(double now) {
  longest_silence_ = longest_silence(now);
  last_output_ = now;
}

void Deadlines::saw_crash(double now) {
  if (timeout_ == never && stall_ == never) stall_ = now - last_output_ + silence_after_crash;
}

std::optional<Ending> Deadlines::check(double now) {
  if (now >= last_output_ + stall_) return Ending::stalled;
  if (now >= survive_ && survive_ <= timeout_) return made_progress() ? Ending::survived : Ending::stalled;
  if (now >= timeout_) return Ending::timed_out;
  if (now >= progress_from_ && !cpu_before_) cpu_before_ = cpu_seconds_();
  return std::nullopt;
}

bool Deadlines::made_progress() const {
  return !cpu_before_ || last_output_ >= progress_from_ || cpu_seconds_() != *cpu_before_;
}

double Deadlines::next() const {
  return std::min({timeout_, survive_, last_output_ + stall_, cpu_before_ ? never : progress_from_});
}

double Deadlines::longest_silence(double now) const { return std::max(longest_silence_, now - last_output_); }

}  // namespace crashbisect::trial

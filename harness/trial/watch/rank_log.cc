#include "trial/watch/rank_log.h"

#include <sys/wait.h>

#include <algorithm>
#include <utility>

namespace crashbisect::trial {
namespace {

// Within this time, another child's crash is taken for a consequence of the first.
constexpr double aftermath_seconds = 10;

}  // namespace

void RankLog::started(pid_t process, const RankName& name, pid_t launcher, double now) {
  if (const auto known = running_.find(process); known != running_.end()) {
    if (!name.number.empty()) known->second.name = name;
    return;
  }
  if (const auto above = running_.find(launcher); above != running_.end()) {
    if (name.number.empty() || name == above->second.name) return;
    above->second.launches = true;
  }
  running_[process] = {.name = name, .started = now};
}

bool RankLog::crashed(pid_t rank, TracedCrash crash, double now) {
  Rank& entry = running_.at(rank);
  crash.fault.in_child = crash.process != rank;
  const auto is_passed_on = [&](const auto& other) {
    return other.second.crash && passes_on(crash, other.second.crash->fault);
  };
  if (entry.launches && std::ranges::any_of(ended_, is_passed_on)) return false;
  if (entry.crash) {
    const Fault& earlier = entry.crash->fault;
    const bool is_new =
        !crash.fault.in_child || may_be_cpu_probe(earlier) || now > entry.crashed_at + aftermath_seconds;
    if (!earlier.in_child || !is_new || passes_on(crash, earlier)) return false;
  }
  if (!crash.snapshot.problem.empty()) problem_ = crash.snapshot.problem;
  entry.crash = std::move(crash);
  entry.crashed_at = now;
  return !may_be_cpu_probe(entry.crash->fault);
}

void RankLog::stacks_taken(pid_t rank, Snapshot snapshot, const std::string& reason, double now) {
  Rank& entry = running_.at(rank);
  if (!snapshot.problem.empty()) problem_ = snapshot.problem;
  entry.went_on = false;
  entry.stall = {.ending = Ending::stalled,
                 .seconds = now - entry.started,
                 .reason = reason,
                 .threads = std::move(snapshot.threads),
                 .libraries = std::move(snapshot.libraries)};
}

void RankLog::job_printed() {
  for (auto& [process, rank] : running_) rank.went_on = rank.stall.has_value();
}

void RankLog::ended(pid_t process, int status, double now) {
  auto node = running_.extract(process);
  if (!node) return;
  Rank& rank = node.mapped();
  rank.status = status;
  rank.ended_at = now;
  rank.went_on = rank.stall && (rank.went_on || status == 0);
  Rank& kept = ended_[rank.launches ? "launcher" : rank.name.number];
  if (!kept.has_failed() || (!kept.crash && rank.crash)) kept = std::move(rank);
}

bool RankLog::Rank::has_failed() const {
  return status.value_or(0) != 0 || (crash && !may_be_cpu_probe(crash->fault));
}

Observation RankLog::Rank::observation() const {
  const bool crashed = crash && has_failed() && !(stall && !went_on && may_be_cpu_probe(crash->fault));
  Observation seen{.ending = Ending::survived};
  if (status) {
    seen = {.ending = WIFSIGNALED(*status) ? Ending::signaled : Ending::exited,
            .exit_code = WIFEXITED(*status) ? WEXITSTATUS(*status) : 0,
            .signal = WIFSIGNALED(*status) ? WTERMSIG(*status) : 0,
            .seconds = ended_at - started};
  }
  if (crashed) {
    seen.seconds = crashed_at - started;
    seen.fault = crash->fault;
    seen.threads = crash->snapshot.threads;
    seen.libraries = crash->snapshot.libraries;
  } else if (stall && !(went_on && has_failed())) {
    seen = *stall;
  }
  seen.started = started;
  return seen;
}

std::vector<pid_t> RankLog::running_ranks() const {
  std::vector<pid_t> ranks;
  std::vector<pid_t> launchers;
  for (const auto& [process, rank] : running_) (rank.launches ? launchers : ranks).push_back(process);
  return ranks.empty() ? launchers : ranks;
}

std::vector<RankEvidence> RankLog::evidence() const {
  std::map<std::string, const Rank*> ranks;
  for (const auto& [name, rank] : ended_) ranks[name] = &rank;
  for (const auto& [process, rank] : running_) {
    const Rank*& listed = ranks[rank.launches ? "launcher" : rank.name.number];
    if (listed == nullptr || !listed->has_failed() || (!listed->crash && rank.crash)) listed = &rank;
  }
  std::vector<RankEvidence> all;
  for (const auto& [name, rank] : ranks) {
    Observation seen = rank->observation();
    const bool stalled = seen.ending == Ending::stalled;
    if (!rank->launches || seen.fault || stalled)
      all.push_back({name, std::move(seen), stalled && rank->went_on});
  }
  return all;
}

}  // namespace crashbisect::trial

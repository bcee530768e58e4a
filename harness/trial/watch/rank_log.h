// What has happened to each rank in one watcher's tree of processes.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/ranks.h"
#include "trial/trace/faults.h"
#include "trial/watch/launchers.h"

namespace crashbisect::trial {

// Times are seconds since 1970.
class RankLog {
 public:
  // The first call is for the job's main process. `launcher` is the rank process above it, or 0.
  void started(pid_t process, const RankName& name, pid_t launcher, double now);
  // `rank` is the process of the rank that the crashed one belongs to. False if an earlier crash stands.
  bool crashed(pid_t rank, TracedCrash crash, double now);
  // `reason` is empty for a stall.
  void stacks_taken(pid_t rank, Snapshot snapshot, const std::string& reason, double now);
  void job_printed();
  void ended(pid_t process, int status, double now);

  [[nodiscard]] bool is_rank(pid_t process) const { return running_.contains(process); }
  // Without launchers, while they have ranks.
  [[nodiscard]] std::vector<pid_t> running_ranks() const;
  // A launcher is listed only if it crashed itself. No output is filled in.
  [[nodiscard]] std::vector<RankEvidence> evidence() const;
  // Why stacks are missing, if they are.
  [[nodiscard]] const std::string& problem() const { return problem_; }

 private:
  struct Rank {
    RankName name{};
    double started = 0;
    bool launches = false;
    std::optional<TracedCrash> crash{};
    double crashed_at = 0;
    std::optional<Observation> stall{};
    bool went_on = false;
    std::optional<int> status{};
    double ended_at = 0;

    [[nodiscard]] Observation observation() const;
    [[nodiscard]] bool has_failed() const;
  };

  std::map<pid_t, Rank> running_;
  std::map<std::string, Rank> ended_;  // by name: the first attempt that failed, else the last
  std::string problem_;
};

}  // namespace crashbisect::trial

// Stores what a watcher saw, and tells the user. What can't be stored is printed instead.
#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

#include "cli/watched_run.h"
#include "model/ranks.h"

namespace crashbisect::cli {

// Says each thing once, although a stall is stored again and again.
class WatchAnnouncer {
 public:
  WatchAnnouncer(WatchedRun& run, std::string results_flag)
      : run_(run), results_flag_(std::move(results_flag)) {}

  // Never throws, since the watcher has to end as the job did.
  void store(const std::vector<RankEvidence>& ranks);
  // Prints each line after "crashbisect: ", with its secrets masked. If standard error can't be written, as
  // with a log on a full disk, it goes to the terminal.
  void say(const std::string& text) const;

 private:
  void announce_stored(const std::vector<RankEvidence>& ranks, const std::string& id);
  void announce_unstored(const std::vector<RankEvidence>& ranks, const std::string& cause);
  [[nodiscard]] std::vector<RankState> states_of(const std::vector<RankEvidence>& ranks) const;
  // Returns whether the cause is certain.
  bool say_known_cause(const std::vector<RankEvidence>& ranks);

  WatchedRun& run_;
  std::string results_flag_;
  std::string said_finding_;
  std::string said_failure_;
  std::set<std::string> said_stacks_;  // their hashes
  bool said_cause_ = false;
};

}  // namespace crashbisect::cli

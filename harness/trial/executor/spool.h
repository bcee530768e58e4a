// The folder on the shared file system through which an engine and its Slurm jobs talk. Requests hold the
// user's variables, so only the owner may read any of it.
//
//   heartbeat          rewritten every second while the engine lives
//   engine             the boot id of the engine's machine; the engine holds a lock on it
//   queue/TICKET       a request that waits; tickets sort in the order of submission
//   taken/TICKET.JOB   a request that a job has claimed, by renaming it
//   cancel/TICKET      the engine no longer wants that trial
//   done/TICKET        its observation
//   JOB.log            what the job printed
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace crashbisect::trial {

class Spool {
 public:
  explicit Spool(fs::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  [[nodiscard]] fs::path path(const std::string& name) const { return folder_ / name; }

  // Fills an empty folder. The engine lives as long as the returned descriptor is open.
  [[nodiscard]] Descriptor create() const;
  // Atomically. Makes no folder, so that a job can't bring back a spool that its engine removed.
  void put(const std::string& name, std::string_view content) const;
  // Whether it was this call that removed it.
  bool remove(const std::string& name) const;
  // Sorted. NFS answers a listing afresh, whereas it remembers for a minute that a name was missing.
  [[nodiscard]] std::vector<std::string> list(const std::string& box) const;
  // Known only on the engine's own machine, since locks often don't reach across a cluster.
  [[nodiscard]] std::optional<bool> engine_lives() const;

 private:
  fs::path folder_;
};

}  // namespace crashbisect::trial

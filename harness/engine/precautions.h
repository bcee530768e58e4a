// Decides how each trial is protected, and asks the user before a job that contacts another machine runs
// again.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/removal_on_death.h"
#include "engine/progress.h"
#include "env/cache/layout.h"
#include "env/installer.h"
#include "model/launch.h"
#include "trial/worker/resources.h"

namespace crashbisect::engine {

class Precautions {
 public:
  // Completes the launch's Protection. `environment` is null if the job runs as it is. Throws UserError
  // if the user doesn't allow a contact that an earlier trial has made or tried.
  void protect(Launch& launch, const Plan& plan, const env::Environment* environment, bool has_run_before,
               ProgressListener& user);
  void learn_contacts(const Observation& seen);

 private:
  void ask_about_contacts(ProgressListener& user);
  const fs::path& scratch(const Settings& settings);

  bool contacts_allowed_ = false;
  std::set<std::string> contacts_;
  std::optional<RemovalOnDeath> removal_;
  std::optional<trial::OwnedFolder> local_scratch_;
  std::optional<env::CacheWork> shared_scratch_;
};

// For a trial that was stopped because of what it was about to write: throws the error that names the way
// out.
[[noreturn]] void stop_for_refusal(const Observation& seen, const Plan& plan, const Conditions& conditions);

}  // namespace crashbisect::engine

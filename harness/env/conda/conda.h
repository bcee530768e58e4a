// micromamba, mamba or conda, whichever the machine has.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "env/conda/records.h"

namespace crashbisect::env {

std::optional<std::string> find_conda();

// May be used from several threads at once. A channel that fails, a full disk or a missing tool throws Error.
class Conda {
 public:
  explicit Conda(fs::path cache) : cache_(std::move(cache)) {}

  // Every build of a package.
  std::vector<CondaRecord> search(const std::string& name, const std::vector<std::string>& channels);
  // What an environment of these match specs would hold.
  std::variant<std::vector<CondaRecord>, Unbuildable> solve(const std::vector<std::string>& specs,
                                                            const std::vector<std::string>& channels);

  enum class Use {
    run,   // its files are its own
    look,  // quicker, but nothing may write in it
  };
  // Makes an environment of exactly these, and checks their hashes.
  std::optional<Unbuildable> create(const fs::path& prefix, const std::vector<LockEntry>& entries,
                                    const std::vector<std::string>& channels, Use use);

 private:
  std::variant<JsonView, Unbuildable> run(const std::vector<std::string>& arguments,
                                          const std::vector<std::string>& channels, const std::string& doing);

  fs::path cache_;
  std::mutex mutex_;
  std::map<std::string, std::vector<CondaRecord>> searched_;
};

// Those of `spec.sources`, and those that its match specs name.
std::vector<std::string> conda_channels(const EnvironmentSpec& spec);
Lock lock_of_records(const std::vector<CondaRecord>& records);

// What the packages' activation scripts and settings would set, PATH aside.
Variables conda_activation(const fs::path& prefix);

}  // namespace crashbisect::env

// The programs that resolving and installing need: found on the machine, or provided in the tools folder.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/process.h"
#include "env/index/settings.h"
#include "env/installer.h"

namespace crashbisect::env {

struct Interpreter {
  std::string path{};      // never that of a virtual environment
  std::string version{};   // "3.9.18"
  std::string abi{};       // "cp39", "cp36m", "cp313t"
  std::string prefix{};    // the folder that it is installed in
  std::string identity{};  // differs between builds; part of every cache key
};

// Every method may be called from several threads at once, and throws Error if it can't deliver.
class Toolbox {
 public:
  explicit Toolbox(InstallerOptions options) : options_(std::move(options)) {}
  [[nodiscard]] const InstallerOptions& options() const { return options_; }

  // The path of a uv that is new enough. The first form installs one if there is none.
  std::string uv();
  std::optional<std::string> find_uv();

  // The interpreter of `spec.copy_of`, or else of `spec.python`. The first form provides a missing one.
  Interpreter python(const EnvironmentSpec& spec);
  std::optional<Interpreter> find_python(const EnvironmentSpec& spec);

  // `uv ARGUMENTS`, set to take packages from `sources` and, where those are silent, as the user's uv or pip
  // would. Indexes and credentials travel in the variables. Paths in `arguments` must be absolute.
  ToolCall uv_call(const std::vector<std::string>& arguments, const Sources& sources);
  ToolCall uv_call_with(const std::vector<std::string>& arguments, const IndexSettings& settings);
  // The index that the installer uses when nothing names one.
  std::string default_index();

 private:
  std::string provide_uv();

  InstallerOptions options_;
  std::recursive_mutex mutex_;
  std::optional<std::string> uv_;
  std::string default_index_;
  std::map<std::string, Interpreter> pythons_;
};

// Runs a call from `uv_call`. Credentials are masked in what it printed. A failure that is returned is the
// packages' own; one of the network, an index, the disk or uv itself throws Error, which begins with `doing`.
ToolResult run_uv(const ToolCall& call, const std::string& doing);
// Whether uv's error output clearly blames the packages, rather than the network, the disk or uv itself.
bool uv_blames_packages(std::string_view errors);
// The lines of uv's error output that give the reason.
std::string uv_reason(std::string_view errors);

}  // namespace crashbisect::env

// From requirements to locks, and from locks to environments.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "model/lookup.h"
#include "model/recipe.h"
#include "packaging/lock.h"

namespace crashbisect::env {

using model::Release;

struct ResolveRequest {
  EnvironmentSpec spec{};  // with the point's `python`
  // Package -> exact version or "absent". Overrides whatever `spec` says of it, but keeps its extras.
  std::map<std::string, std::string> pins{};
  std::map<std::string, std::string> extras{};
  std::map<std::string, std::string> follow{};  // follower -> leader
  std::optional<Lock> preferred{};              // all else stays as in here, wherever the resolver allows
  std::vector<LockEntry> commits{};             // from build_commit_wheel; each replaces its package
};

// The point itself can't be resolved or installed. A failing index, disk or tool throws Error instead.
struct Unbuildable {
  std::string reason{};
};

// No source has this Python. That ends a run, unless the Python is one value of an axis.
class MissingPython : public Error {
 public:
  using Error::Error;
};

struct Environment {
  std::string key{};  // of its lock and interpreter
  std::string root{};
  std::string python{};                            // ROOT/bin/python
  std::map<std::string, std::string> variables{};  // what activating it sets, PATH aside
  std::shared_ptr<void> hold{};                    // `clean` spares it while a copy of this lives
};

// Every method may be called from several threads at once.
class Installer {
 public:
  virtual ~Installer() = default;

  // Every release, oldest first, pre-releases too; from conda if `spec.conda` names the package.
  // Installs nothing, not even the Python of `spec`. Empty if no source knows the package.
  // The package "python" has CPython's patch releases: "3.13.1", or "3.13.1t" if `spec.python` is
  // free-threaded.
  virtual std::vector<Release> releases(const std::string& package, const EnvironmentSpec& spec) = 0;
  // Where `releases` looks, for a message.
  virtual std::vector<std::string> places_searched(const std::string& /*package*/,
                                                   const EnvironmentSpec& /*spec*/) {
    return {};
  }
  // The release of the Python on this machine that `spec` would use, or "" if one would have to be fetched.
  virtual std::string installed_python(const EnvironmentSpec& /*spec*/) { return ""; }
  virtual std::variant<Lock, Unbuildable> resolve(const ResolveRequest& request) = 0;
  virtual std::variant<Environment, Unbuildable> install(const Lock& lock, const EnvironmentSpec& spec) = 0;
  // Whether this request was resolved before and its environment is there. Cheap; starts no download.
  virtual bool cached(const ResolveRequest& request) = 0;
  // Whether the environment's files are still as they were installed. If not, the next install renews it.
  virtual bool intact(const Environment& environment) = 0;
  // Sentences for the user that came up since the last call: "this index has no dates, so ...".
  virtual std::vector<std::string> take_notes() = 0;
};

enum class Audience {
  owner,
  everyone,  // a `user` axis: interpreters and environments go where other users can reach them
};

struct InstallerOptions {
  std::string cache{};
  std::string tools{};
  Audience audience = Audience::owner;
};

std::unique_ptr<Installer> make_installer(const InstallerOptions& options);

// Under XDG_CACHE_HOME and XDG_DATA_HOME, unless CRASHBISECT_CACHE or CRASHBISECT_TOOLS says otherwise.
std::string default_cache_folder();
std::string default_tools_folder();

}  // namespace crashbisect::env

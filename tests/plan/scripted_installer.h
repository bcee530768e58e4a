// An installer that installs nothing, and can be told to refuse, fail or take its time.
#pragma once

#include <atomic>
#include <chrono>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "env/installer.h"

namespace crashbisect::plan {

// Every package has the releases 1.0 to 1.15, and an environment's variable LIB is its release of `lib`.
class ScriptedInstaller : public env::Installer {
 public:
  std::vector<env::Release> releases(const std::string& package, const EnvironmentSpec& spec) override {
    if (package != "python") return listed;
    std::vector<env::Release> pythons{{"3.12.0"}, {"3.12.1"},   {"3.13.0"}, {"3.13.1", false, false},
                                      {"3.13.2"}, {"3.14.0rc1"}};
    for (env::Release& python : pythons) python.version += spec.python.ends_with('t') ? "t" : "";
    return pythons;
  }
  std::string installed_python(const EnvironmentSpec& spec) override {
    return spec.python == "3.12" ? "3.12.0" : "";
  }
  std::variant<Lock, env::Unbuildable> resolve(const env::ResolveRequest& request) override {
    if (refused.contains(request.spec.python)) throw env::MissingPython("no such Python");
    Lock lock{.python = "3.11.0"};
    for (const auto& [name, version] : request.pins) {
      if (refused.contains(version)) return env::Unbuildable{"no wheel"};
      lock.entries.push_back({.name = name, .version = version});
    }
    return lock;
  }
  std::variant<env::Environment, env::Unbuildable> install(const Lock& lock,
                                                           const EnvironmentSpec&) override {
    const std::string version = lock.find("lib") != nullptr ? lock.find("lib")->version : "1.0";
    ++installs;
    if (failing.contains(version)) throw Error("the index is down");
    if (slow.contains(version)) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return env::Environment{.root = root, .python = root + "/bin/python", .variables = {{"LIB", version}}};
  }
  bool cached(const env::ResolveRequest&) override { return slow.empty(); }
  bool intact(const env::Environment&) override { return !damaged.exchange(false); }
  std::vector<std::string> take_notes() override { return std::exchange(notes, {}); }

  std::vector<env::Release> listed = [] {
    std::vector<env::Release> all;
    for (int minor = 0; minor < 16; ++minor) all.push_back({"1." + std::to_string(minor)});
    return all;
  }();
  std::string root = "/env";
  std::set<std::string> refused;  // these three hold versions
  std::set<std::string> failing;
  std::set<std::string> slow;
  std::atomic<bool> damaged = false;  // the next environment that is checked was written to
  std::atomic<int> installs = 0;
  std::vector<std::string> notes;
};

}  // namespace crashbisect::plan

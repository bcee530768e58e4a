// Makes one point's environment: resolve, install, set up, and check that trials will really use it.
#pragma once

#include <mutex>
#include <optional>
#include <variant>

#include "engine/launch.h"

namespace crashbisect::engine {

env::InstallerOptions installer_options(const Plan& plan);

struct Built {
  std::optional<Lock> lock{};
  std::variant<env::Environment, env::Unbuildable> result{};
  bool changed_by_setup = false;
};

// May be used from several threads at once.
class EnvironmentBuilder {
 public:
  // `locks` are those that the run has resolved before; they are installed as they are.
  EnvironmentBuilder(const Plan& plan, env::Installer& installer, const SecretMask& secrets,
                     std::map<Point, Lock> locks);

  Built build(const Point& point);
  // Whether build would only look things up. Starts no download.
  bool cached(const Point& point);
  // Whether the resolver accepts the point.
  bool resolvable(const Point& point);

  CrashContext context;  // of a diagnosis

 private:
  std::variant<Lock, env::Unbuildable> resolve(const Point& point);
  [[nodiscard]] env::ResolveRequest request_for(const Point& point) const;
  [[nodiscard]] bool runs_in_place(const Point& point) const;
  const std::optional<Lock>& reference_lock();
  std::optional<Lock> preferred_lock();
  [[nodiscard]] std::optional<env::Unbuildable> prepare(const Point& point,
                                                        const env::Environment& environment) const;

  const Plan& plan_;
  env::Installer& installer_;
  const SecretMask& secrets_;
  const std::map<Point, Lock> locks_;
  const Point reference_;  // whatever doesn't vary stays as it is locked here
  std::mutex reference_mutex_;
  std::optional<std::optional<Lock>> reference_lock_;  // the outer one is set once it was tried
};

}  // namespace crashbisect::engine

// One package's releases, as the values of its axis.
#pragma once

#include <string>
#include <vector>

#include "env/installer.h"
#include "model/axis.h"
#include "packaging/version.h"

namespace crashbisect::plan {

class Releases {
 public:
  // `point` gives the Python that releases must fit, if it has that axis.
  Releases(env::Installer& installer, std::string package, EnvironmentSpec spec, const Point& point);

  // The index's spelling of a version or of `latest`; `absent` stays. Throws UserError, beginning with
  // `origin`, that offers the neighbours of a version that doesn't exist.
  [[nodiscard]] std::string find(const std::string& typed, const std::string& origin) const;
  // The two ends and every regular release between them, oldest first. Those that can't be installed stay:
  // the edge may hide among them.
  [[nodiscard]] std::vector<std::string> between(const std::string& a, const std::string& b) const;
  // The furthest regular releases with the local tag of `version` that can be installed, or `version`.
  [[nodiscard]] std::string oldest(const std::string& version) const;
  [[nodiscard]] std::string newest(const std::string& version) const;
  // The yanked releases that `between` leaves out.
  [[nodiscard]] std::vector<std::string> yanked_between(const std::string& a, const std::string& b) const;
  [[nodiscard]] bool installable(const std::string& version) const;

 private:
  struct Known {
    Version version;
    env::Release release;
  };
  [[nodiscard]] std::vector<std::string> usable(const std::string& local) const;
  [[nodiscard]] std::vector<const Known*> inside(const std::string& a, const std::string& b) const;

  std::string package_;
  std::vector<Known> known_;
};

}  // namespace crashbisect::plan

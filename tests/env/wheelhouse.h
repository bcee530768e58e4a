// A fixture with a folder of wheels, a cache and a real installer.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "env/installer.h"

namespace crashbisect::env {

using PackageVersions = std::map<std::string, std::string>;

struct SampleWheel {
  std::vector<std::string> requirements{};
  std::string tag = "py3-none-any";
  std::map<std::string, std::string> files{};  // "INFO/" stands for the dist-info folder
};

class Wheelhouse : public testing::Test {
 protected:
  Wheelhouse();

  // Its module has a `version`.
  fs::path wheel(const std::string& name, const std::string& version, const SampleWheel& sample = {});
  void releases(const std::string& name, const std::vector<std::string>& versions);
  // Moves a package's wheels into a local index, whose page gives each version these anchor attributes.
  std::string publish(const std::string& index, const std::string& name,
                      const PackageVersions& attributes = {});

  // Both fail the test if the answer is of the other kind.
  Lock resolved(const ResolveRequest& request);
  std::string refusal(const ResolveRequest& request);
  Environment installed(const ResolveRequest& request);
  // An installer as the next run would have it.
  void restart(Audience audience = Audience::owner);

  static PackageVersions versions_in(const Lock& lock);
  // What the program prints, on either stream.
  static std::string output_of(const std::vector<std::string>& argv);
  static std::string python_says(const Environment& environment, const std::string& code);

  TempDir home{fs::temp_directory_path(), "crashbisect é "};
  fs::path wheels = home.path() / "wheels";
  fs::path cache = home.path() / "cache";
  EnvironmentSpec spec;
  std::unique_ptr<Installer> installer;
};

}  // namespace crashbisect::env

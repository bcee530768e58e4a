#include "env/python_releases.h"

#include <fmt/format.h>

#include <map>

#include "base/error.h"
#include "base/text.h"
#include "env/install_context.h"
#include "env/json.h"
#include "packaging/version.h"

namespace crashbisect::env {
namespace {

// uv carries its list with it, so this needs no network.
std::vector<Release> pythons_of_uv(bool free_threaded, bool usable, Toolbox& toolbox) {
  const IndexSettings settings{.network = index_settings({}).network};
  const bool downloads = value_in(settings.network, "UV_PYTHON_DOWNLOADS") != "never";
  const ToolResult result = run_uv(
      toolbox.uv_call_with(
          {"python", "list", "--all-versions", "--only-downloads", "--no-cache", "--output-format", "json"},
          settings),
      "can't list the releases of Python");
  std::vector<Release> releases;
  for (const JsonView& item : JsonView::parse(result.output).items()) {
    if (item["implementation"].text() != "cpython") continue;
    if (item["variant"].text() != (free_threaded ? "freethreaded" : "default")) continue;
    releases.push_back({.version = item["version"].text(), .installable = usable && downloads});
  }
  return releases;
}

}  // namespace

std::vector<Release> merge_python_releases(const std::vector<Release>& listed) {
  // More than any series has had, so that a channel's odd number doesn't add millions.
  constexpr std::uint64_t most_patches = 99;
  std::map<Version, Release> merged;
  for (const Release& release : listed) {
    const std::optional<Version> version = Version::parse(release.version);
    if (!version || version->release().size() != 3 || !satisfies(*version, ">=3.6")) continue;
    const std::vector<std::uint64_t>& numbers = version->release();
    merged.try_emplace(*version, release).first->second.installable |= release.installable;
    for (std::uint64_t patch = 0; patch < numbers[2] && patch < most_patches; ++patch) {
      const std::string earlier = fmt::format("{}.{}.{}", numbers[0], numbers[1], patch);
      merged.try_emplace(*Version::parse(earlier), Release{.version = earlier, .installable = false});
    }
  }
  std::vector<Release> releases;
  for (auto& [version, release] : merged) releases.push_back(std::move(release));
  return releases;
}

std::vector<Release> python_releases(const EnvironmentSpec& spec, Toolbox& toolbox, Conda& conda) {
  const bool free_threaded = spec.python.ends_with('t') && !contains(spec.python, "/");
  const bool from_conda = is_conda_made(spec);
  const bool has_conda = find_conda().has_value();
  std::vector<Release> listed;
  if (!has_conda || toolbox.find_uv()) listed = pythons_of_uv(free_threaded, !from_conda, toolbox);
  if (has_conda) {
    try {
      const auto channels = from_conda ? conda_channels(spec) : std::vector<std::string>{};
      for (const CondaRecord& record : conda.search("python", channels)) {
        const std::string& build = record.entry.build;
        if (contains(build, "pypy") || contains(build, "graalpy") || build.ends_with('t') != free_threaded)
          continue;
        listed.push_back({.version = record.entry.version});
      }
    } catch (const Error&) {
      // A channel that is down matters only if uv can't stand in for it.
      if (listed.empty() || !listed.front().installable) throw;
    }
  }
  std::vector<Release> releases = merge_python_releases(listed);
  for (Release& release : releases) release.version += free_threaded ? "t" : "";
  return releases;
}

}  // namespace crashbisect::env

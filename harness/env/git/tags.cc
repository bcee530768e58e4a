#include "env/git/tags.h"

#include <fmt/core.h>

#include <map>

#include "base/text.h"

namespace crashbisect::env {
namespace {

std::vector<std::string> usual_tag_patterns(const std::string& package) {
  std::vector<std::string> patterns;
  for (const char* joint : {"-", "/", "@", "==", ""}) patterns.push_back(package + joint + "{version}");
  // Repositories of several languages tag the Python package apart, as polars does, or all as one, as Arrow
  // does.
  for (const char* start : {"py-", "python-", "", "release-", "release/", "releases/", "rel-", "rel/",
                            "version-", "apache-arrow-"}) {
    patterns.push_back(std::string(start) + "{version}");
  }
  return patterns;
}

std::optional<Version> version_in_tag(const std::string& tag, const std::string& pattern) {
  const size_t hole = pattern.find("{version}");
  if (hole == std::string::npos) return std::nullopt;
  const std::string after = pattern.substr(hole + std::string_view("{version}").size());
  if (tag.size() <= hole + after.size() || !tag.ends_with(after)) return std::nullopt;
  const auto loosely = [](const std::string& text) { return replace_all(lower(text), "_", "-"); };
  if (loosely(tag.substr(0, hole)) != loosely(pattern.substr(0, hole))) return std::nullopt;
  return Version::parse(replace_all(tag.substr(hole, tag.size() - hole - after.size()), "_", "."));
}

}  // namespace

std::vector<ReleaseTag> release_tags(const GitSource& source, const std::string& pattern,
                                     const std::string& package) {
  const std::vector<std::string> names = source.tags();
  std::vector<ReleaseTag> found;
  for (const std::string& tried : pattern.empty() ? usual_tag_patterns(package) : std::vector{pattern}) {
    for (const std::string& name : names) {
      if (const auto version = version_in_tag(name, tried)) found.push_back({name, *version});
    }
  }
  return found;
}

std::string version_of_commit(const GitSource& source, const std::vector<ReleaseTag>& tags,
                              const git_oid& commit) {
  std::map<std::string, Version> releases;
  for (const ReleaseTag& tag : tags) {
    const auto target =
        try_git(git_revparse_single, source.get(), ("refs/tags/" + tag.name + "^{commit}").c_str());
    if (target) releases.emplace(git_id_text(*git_object_id(target.get())), tag.version.without_local());
  }
  const auto walker = try_git(git_revwalk_new, source.get());
  if (!walker || git_revwalk_push(walker.get(), &commit) < 0) source.fail();
  std::string release = "0.0";
  int distance = 0;
  // A shallow clone's history ends in a failure, which here only means that no release came before.
  for (git_oid id; git_revwalk_next(&id, walker.get()) == 0; ++distance) {
    const auto tagged = releases.find(git_id_text(id));
    if (tagged == releases.end()) continue;
    release = tagged->second.text();
    if (distance == 0) return release;
    break;
  }
  const std::string later = fmt::format("{}.post{}", release, distance);
  return fmt::format("{}+g{}", Version::parse(later) ? later : release, git_id_text(commit).substr(0, 7));
}

}  // namespace crashbisect::env

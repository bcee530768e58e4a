#include "env/git/tags.h"

#include <fmt/format.h>

#include <map>
#include <mutex>
#include <queue>
#include <set>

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

struct GitIdOrder {
  bool operator()(const git_oid& a, const git_oid& b) const { return git_oid_cmp(&a, &b) < 0; }
};

struct CommitLinks {
  git_oid id{};
  git_time_t time = 0;
  std::vector<git_oid> parents{};
};

// A search builds many commits of one history, and walks back from each. Unpacking the same thousands of
// commits for every walk would be most of our own work, so each is read once. An id means the same in every
// repository. Null if the repository lacks it.
const CommitLinks* links_of_commit(const GitSource& source, const git_oid& id) {
  static std::mutex mutex;
  static std::map<git_oid, CommitLinks, GitIdOrder> known;
  const std::scoped_lock guard(mutex);
  if (const auto found = known.find(id); found != known.end()) return &found->second;
  const auto commit = try_git(git_commit_lookup, source.get(), &id);
  if (!commit) return nullptr;
  CommitLinks& links = known[id] = {id, git_commit_time(commit.get())};
  for (unsigned nth = 0; nth < git_commit_parentcount(commit.get()); ++nth)
    links.parents.push_back(*git_commit_parent_id(commit.get(), nth));
  return &links;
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
  std::map<git_oid, Version, GitIdOrder> releases;
  for (const ReleaseTag& tag : tags) {
    const auto target =
        try_git(git_revparse_single, source.get(), ("refs/tags/" + tag.name + "^{commit}").c_str());
    if (target) releases.emplace(*git_object_id(target.get()), tag.version.without_local());
  }
  const auto is_older = [](const CommitLinks* a, const CommitLinks* b) { return a->time < b->time; };
  std::priority_queue<const CommitLinks*, std::vector<const CommitLinks*>, decltype(is_older)> newest(
      is_older);
  std::set<const CommitLinks*> seen;
  // A shallow clone lacks some parents, which here only means that no release came before.
  const auto visit = [&](const git_oid& id) {
    const CommitLinks* links = links_of_commit(source, id);
    if (links != nullptr && seen.insert(links).second) newest.push(links);
  };
  std::string release = "0.0";
  int distance = 0;
  for (visit(commit); !newest.empty(); ++distance) {
    const CommitLinks* links = newest.top();
    newest.pop();
    if (const auto tagged = releases.find(links->id); tagged != releases.end()) {
      release = tagged->second.text();
      if (distance == 0) return release;
      break;
    }
    for (const git_oid& parent : links->parents) visit(parent);
  }
  const std::string later = fmt::format("{}.post{}", release, distance);
  return fmt::format("{}+g{}", Version::parse(later) ? later : release, git_id_text(commit).substr(0, 7));
}

}  // namespace crashbisect::env

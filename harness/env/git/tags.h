// Which tags are a package's releases.
#pragma once

#include <string>
#include <vector>

#include "env/git/source.h"
#include "packaging/version.h"

namespace crashbisect::env {

struct ReleaseTag {
  std::string name;
  Version version;
};

// The tags that fit `pattern`, or the usual ones if it is empty. Those that name the package come first.
std::vector<ReleaseTag> release_tags(const GitSource& source, const std::string& pattern,
                                     const std::string& package);

// A version for a commit, from the nearest release before it: 1.2.post5+g0123abc.
std::string version_of_commit(const GitSource& source, const std::vector<ReleaseTag>& tags,
                              const git_oid& commit);

}  // namespace crashbisect::env

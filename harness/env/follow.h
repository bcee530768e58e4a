// Followers: packages whose version is chosen to match that of another package, their leader.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "env/cache/resolutions.h"
#include "env/installer.h"

namespace crashbisect::env {

using Resolved = std::variant<Resolution, Unbuildable>;

// The versions worth trying for a follower of `leader`, the best first: the same, then its neighbours by
// distance, the newer before the older.
std::vector<std::string> follower_versions(const std::vector<Release>& releases, const std::string& leader);

// Turns the request's followers into pins. `resolve` answers requests that have none.
Resolved resolve_with_followers(ResolveRequest request,
                                const std::function<Resolved(const ResolveRequest&)>& resolve,
                                const std::function<std::vector<Release>(const std::string&)>& releases);

// The spec with each follower listed: for conda if its leader is and pip doesn't have it, else for pip.
EnvironmentSpec with_followers_listed(const ResolveRequest& request);

}  // namespace crashbisect::env

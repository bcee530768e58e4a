// A package's git history, read through libgit2. The user's checkout is never written to.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "env/installer.h"
#include "model/answer.h"
#include "model/plan.h"

namespace crashbisect::env {

// The commit that a release was tagged at, or that a revision names. Throws UserError if there is none.
Commit commit_of_release(const Repository& repository, const std::string& package, const std::string& version,
                         const std::string& cache);
Commit commit_of_revision(const Repository& repository, const std::string& revision,
                          const std::string& cache);

// Every commit that `to` has and `from` lacks, oldest first.
std::vector<Commit> commits_between(const Repository& repository, const std::string& from,
                                    const std::string& to, const std::string& cache);
// A line of history to search: the merge base of the two, then the first parents up to `to`. Each commit is a
// parent of the next, so where the base came in through a merge, the line takes that side.
std::vector<Commit> commit_line(const Repository& repository, const std::string& from, const std::string& to,
                                const std::string& cache);
// The line that a merge brought in: the fork point, the merged branch's first parents, then the merge.
// Empty if `merge` isn't one. `before` is the id of the parent that the outer line came through, by default
// the first. Of several merged branches, only the first is entered.
std::vector<Commit> merged_line(const Repository& repository, const std::string& merge,
                                const std::string& cache, const std::string& before = "");

// Exports the commit with its submodules and builds it; cached by tree, interpreter and build command.
// A failure is never cached, since its cause may be a compiler that is installed tomorrow.
std::variant<LockEntry, Unbuildable> build_commit_wheel(const Repository& repository,
                                                        const std::string& package, const std::string& commit,
                                                        const EnvironmentSpec& spec,
                                                        const InstallerOptions& options);

// The state of the checkout that holds `folder`, if any does.
std::optional<Checkout> describe_checkout(const std::string& folder);

}  // namespace crashbisect::env

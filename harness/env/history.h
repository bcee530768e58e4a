// A package's git history, read through libgit2. The user's checkout is never written to.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "env/installer.h"
#include "model/answer.h"
#include "model/event.h"
#include "model/plan.h"
#include "model/suspects.h"

namespace crashbisect::env {

// The commit that a release was tagged at, or that a revision names. Throws UserError if there is none.
Commit commit_of_release(const Repository& repository, const std::string& package, const std::string& version,
                         const std::string& cache);
Commit commit_of_revision(const Repository& repository, const std::string& revision,
                          const std::string& cache);
bool has_commit(const Repository& repository, const std::string& revision, const std::string& cache);

// What an installed package says of its source. Either may be empty.
struct PackageOrigin {
  std::string repository{};  // an https URL
  std::string commit{};
};
// Reads files of the environment at `root`, and runs nothing.
PackageOrigin origin_of_package(const std::string& root, const std::string& package);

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

enum class EdgeKind { introduced, fixed };

struct RankedCommits {
  int compared = 0;                       // neither merges nor commits that `from` has as cherry-picks
  std::vector<SuspectCommit> suspects{};  // those with anything in common with the crash, likeliest first
};
// Guesses which commit between two revisions introduced or fixed a crash or a hang, from the names in its
// stacks and messages.
RankedCommits rank_commits(const Repository& repository, const std::string& from, const std::string& to,
                           const std::vector<Event>& events, const std::optional<Explanation>& explanation,
                           EdgeKind edge, const std::string& cache);
// The same guess as a prior over a line of commit ids, oldest first. Weight i is for the change from commit i
// - 1 to commit i, so a merge counts with all that it brings. The weights add up to 1, and none is under half
// of an even share.
std::vector<double> commit_weights(const Repository& repository, const std::vector<std::string>& line,
                                   const std::vector<Event>& events, EdgeKind edge, const std::string& cache);

// Exports the commit with its submodules and builds it; cached by tree, interpreter and build command.
// A failure is never cached, since its cause may be a compiler that is installed tomorrow.
std::variant<LockEntry, Unbuildable> build_commit_wheel(const Repository& repository,
                                                        const std::string& package, const std::string& commit,
                                                        const EnvironmentSpec& spec,
                                                        const InstallerOptions& options);

// The state of the checkout that holds `folder`, if any does.
std::optional<Checkout> describe_checkout(const std::string& folder);

}  // namespace crashbisect::env

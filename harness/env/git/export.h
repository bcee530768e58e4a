// A commit's files, written out without a checkout.
#pragma once

#include <optional>

#include "env/git/source.h"
#include "env/installer.h"

namespace crashbisect::env {

// Writes the commit's tree, and those of its submodules, into a folder that doesn't exist yet. A submodule
// comes from the user's checkout if that has it, and else from its URL. Returns why the commit can't be had,
// if so.
std::optional<Unbuildable> export_commit(const GitSource& source, const git_commit& commit,
                                         const fs::path& folder);

}  // namespace crashbisect::env

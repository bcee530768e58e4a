// What a commit changed: its files, their changed lines, and the definitions around those lines.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "env/git/source.h"

namespace crashbisect::env {

struct ChangedFile {
  std::string path{};
  git_oid before{};  // of a blob; zero where the file is missing or is a submodule
  git_oid after{};
};

// A zero id stands for an empty tree. Folders that are the same in both are never read, which libgit2's own
// comparison can't do.
std::vector<ChangedFile> changed_files(const GitSource& source, const git_oid& old_tree,
                                       const git_oid& new_tree);

struct ChangedCode {
  std::string lines{};                // those removed and those added
  std::set<std::string> enclosing{};  // the functions and classes that they are in
};

// Definitions are recognized by indentation, which serves C, C++, Cython, Python and Rust alike.
ChangedCode changed_code(std::string_view before, std::string_view after);

}  // namespace crashbisect::env

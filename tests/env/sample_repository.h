// A repository for tests to read.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

namespace crashbisect::env {

// A repository made by the git program, which the product never runs.
class SampleRepository {
 public:
  explicit SampleRepository(fs::path folder) : path(std::move(folder)) {
    make_folders(path);
    git({"init", "-q", "-b", "main"});
  }

  std::string git(std::vector<std::string> argv, const std::string& input = "") const {
    argv.insert(argv.begin(), {"git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c",
                               "protocol.file.allow=always"});
    const ToolResult result = run_tool({.argv = argv,
                                        .variables = {{"PATH", variable("PATH").value_or("")},
                                                      {"GIT_COMMITTER_DATE", "2024-03-01T12:00:00Z"}},
                                        .cwd = path,
                                        .input = input});
    EXPECT_TRUE(result.ok()) << shell_join(argv) << "\n" << result.errors;
    return std::string(trim(result.output));
  }

  std::string commit(const std::string& subject, const std::map<std::string, std::string>& files = {}) const {
    for (const auto& [name, content] : files) write_file(path / name, content);
    git({"add", "-A"});
    git({"commit", "-q", "--allow-empty", "-m", subject});
    return git({"rev-parse", "HEAD"});
  }

  fs::path path;
};

}  // namespace crashbisect::env

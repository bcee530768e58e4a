// Requests, and real workers to run them.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/text.h"
#include "trial/executor/executor.h"

namespace crashbisect::trial {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using ::testing::StartsWith;

Launch command_trial(std::vector<std::string> argv);
Launch shell_trial(const std::string& script);
Launch python_trial(const std::string& code);
Launch crasher_trial(std::vector<std::string> scenario);
Launch numbered(std::int64_t id, Launch request);

std::unique_ptr<Executor> local_executor(int jobs = 1);
// The next `count` observations, by id.
std::map<std::int64_t, Observation> await_trials(Executor& executor, size_t count);
Observation observe(const Launch& request, Executor& executor);
Observation observe(const Launch& request);
// Runs a trial that prints "ready" on stderr and then hangs, with more time until it gets that far.
Observation observe_hang(Launch request);

// Whether it came to hold within a minute.
bool eventually(const std::function<bool()>& holds);
// The first line of a file that a trial is about to write.
std::string await_line(const fs::path& file);
bool is_gone(const std::string& pid);
fs::path write_program(const fs::path& path, const std::string& shell_script);

// Sets or unsets one of our own variables until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(std::string name, const std::optional<std::string>& value);
  ScopedVariable(const ScopedVariable&) = delete;
  ~ScopedVariable();

 private:
  std::string name_;
  std::optional<std::string> before_;
};

}  // namespace crashbisect::trial

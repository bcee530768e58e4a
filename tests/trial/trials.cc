#include "trials.h"

#include <unistd.h>

#include <cstdlib>

#include "base/clock.h"
#include "inspect/procfs.h"

namespace crashbisect::trial {
namespace {

constexpr double test_patience = 60;

void assign_variable(const std::string& name, const std::optional<std::string>& value) {
  value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
}

}  // namespace

Launch command_trial(std::vector<std::string> argv) {
  return {.id = 1, .argv = std::move(argv), .variables = {{"PATH", "/usr/bin:/bin"}}};
}

Launch shell_trial(const std::string& script) { return command_trial({"sh", "-c", script}); }

Launch python_trial(const std::string& code) {
  return command_trial({TRIAL_PYTHON, "-S", "-u", "-X", "faulthandler", "-c", code});
}

Launch crasher_trial(std::vector<std::string> scenario) {
  scenario.insert(scenario.begin(), TRIAL_CRASHER);
  return command_trial(std::move(scenario));
}

Launch numbered(std::int64_t id, Launch request) {
  request.id = id;
  return request;
}

std::unique_ptr<Executor> local_executor(int jobs) {
  return make_local_executor({.jobs = jobs, .worker_program = TRIAL_WORKER});
}

std::map<std::int64_t, Observation> await_trials(Executor& executor, size_t count) {
  std::map<std::int64_t, Observation> ended;
  const double deadline = monotonic_seconds() + test_patience;
  while (ended.size() < count) {
    if (monotonic_seconds() > deadline) throw std::runtime_error("a trial never came back");
    for (const Observation& seen : executor.poll(1)) EXPECT_TRUE(ended.emplace(seen.id, seen).second);
  }
  return ended;
}

Observation observe(const Launch& request, Executor& executor) {
  executor.submit(request);
  return await_trials(executor, 1).at(request.id);
}

Observation observe(const Launch& request) { return observe(request, *local_executor()); }

Observation observe_hang(Launch request) {
  for (request.stall = 0.4;; request.stall *= 3) {
    Observation seen = observe(request);
    if (seen.errors.starts_with("ready") || seen.ending != Ending::stalled || request.stall > 10) return seen;
  }
}

bool eventually(const std::function<bool()>& holds) {
  for (const double deadline = monotonic_seconds() + test_patience; monotonic_seconds() < deadline;
       usleep(5000)) {
    if (holds()) return true;
  }
  return false;
}

std::string await_line(const fs::path& file) {
  if (!eventually([&] { return contains(try_read_file(file).value_or(""), "\n"); })) {
    throw std::runtime_error("nothing wrote " + file.string());
  }
  return split_lines(read_file(file)).at(0);
}

bool is_gone(const std::string& pid) {
  const auto status = inspect::task_status(std::stoi(pid));
  return !status || status->dead;
}

fs::path write_program(const fs::path& path, const std::string& shell_script) {
  write_file(path, "#!/bin/sh\n" + shell_script + "\n");
  fs::permissions(path, fs::perms::owner_exec, fs::perm_options::add);
  return path;
}

ScopedVariable::ScopedVariable(std::string name, const std::optional<std::string>& value)
    : name_(std::move(name)) {
  if (const char* before = std::getenv(name_.c_str())) before_ = before;
  assign_variable(name_, value);
}

ScopedVariable::~ScopedVariable() { assign_variable(name_, before_); }

}  // namespace crashbisect::trial

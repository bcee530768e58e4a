#include "cli/triage_process.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/process.h"
#include "base/secrets.h"
#include "base/text.h"
#include "cli/command.h"
#include "cli/stack_text.h"
#include "crash/judge.h"
#include "inspect/core_file.h"
#include "report/formats/formats.h"
#include "trial/trace/live_process.h"

namespace crashbisect::cli {
namespace {

int print_stacks(const Observation& seen, const std::string& stacks, const std::vector<std::string>& problems,
                 bool json) {
  const Event event = crash::judge(seen);
  std::string text = fmt::format("{} (signature {})\n{}", headline(event), event.signature, stacks);
  for (const std::string& problem : problems) text += "\n" + problem + "\n";
  if (json) {
    using Json = nlohmann::ordered_json;
    Json listed = report::event_json(event);
    listed["count"] = 1;
    listed["target"] = true;
    text = report::json_text({{"format", 1},
                              {"versions", Json::object()},
                              {"events", Json::array({listed})},
                              {"notes", Json::array()},
                              {"unknown", problems},
                              {"next", Json::array()}});
  }
  std::fputs(printable(text).c_str(), stdout);
  return exit_code::ok;
}

std::string masked_command(const std::string& command) {
  SecretMask secrets;
  secrets.learn(current_variables());
  secrets.learn_arguments(split(command, ' '));
  return secrets.mask(command);
}

}  // namespace

int triage_process(pid_t pid, bool json) {
  Observation seen{.ending = Ending::stalled, .traced = true, .reason = "a live process was read"};
  std::string stacks;
  std::vector<std::string> problems;
  for (const trial::LiveProcess& process : trial::read_live_processes(pid)) {
    const trial::Snapshot& snapshot = process.snapshot;
    seen.threads.insert(seen.threads.end(), snapshot.threads.begin(), snapshot.threads.end());
    stacks += fmt::format("\nProcess {}: {}\n{}", process.id, masked_command(process.command),
                          threads_text(snapshot.threads));
    if (!snapshot.problem.empty() && std::ranges::count(problems, snapshot.problem) == 0)
      problems.push_back(snapshot.problem);
  }
  return print_stacks(seen, stacks, problems, json);
}

int triage_core(const std::string& path, bool json) {
  const inspect::CoreStacks core = inspect::read_core(path);
  Observation seen{.ending = Ending::stalled,
                   .traced = true,
                   .reason = "a core was taken",
                   .fault = core.fault,
                   .threads = core.threads};
  return print_stacks(
      seen, fmt::format("\nProcess: {}\n{}", masked_command(core.command), threads_text(core.threads)),
      core.problems, json);
}

}  // namespace crashbisect::cli

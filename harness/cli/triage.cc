#include <unistd.h>

#include <cstdio>
#include <limits>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/command.h"
#include "cli/shared_flags.h"
#include "cli/triage_process.h"
#include "crash/log/reader.h"
#include "crash/triage/advice.h"
#include "inspect/core_file.h"
#include "report/formats/formats.h"

namespace crashbisect::cli {
namespace {

struct TriageFlags {
  std::string log;
  std::string pid;
  bool json = false;
};

std::string triage_json(const crash::LogReading& log, const std::string& log_name) {
  using Json = nlohmann::ordered_json;
  Json result{{"format", 1},          {"versions", log.versions}, {"events", Json::array()},
              {"cause", nullptr},     {"notes", Json::array()},   {"unknown", crash::unknowns_of(log)},
              {"next", Json::array()}};
  for (const crash::Death& death : log.deaths) {
    Json event = report::event_json(death.event);
    event["count"] = death.count;
    event["target"] = result["events"].empty();
    event["line"] = death.line;
    event["location"] = death.location;
    event["dialects"] = death.dialects;
    result["events"].push_back(event);
  }
  if (const auto cause = crash::cause_of(log)) {
    result["cause"] = {
        {"name", cause->name}, {"cause", cause->cause}, {"mend", cause->mend}, {"certain", cause->certain}};
  }
  for (const crash::LogNote& note : log.notes) {
    const char* kind = note.kind == crash::Mark::context ? "context"
                       : note.kind == crash::Mark::noise ? "noise"
                                                         : "aftermath";
    result["notes"].push_back({{"kind", kind}, {"line", note.line}, {"text", note.text}});
  }
  for (const crash::NextStep& step : crash::next_steps(log, log_name)) result["next"].push_back(step.command);
  return report::json_text(result);
}

int run_triage(const TriageFlags& flags) {
  if (!flags.pid.empty() && !flags.log.empty())
    throw UserError("give a log, a core or --pid, not two of them");
  if (!flags.pid.empty())
    return triage_process(read_count("--pid", flags.pid, std::numeric_limits<pid_t>::max()), flags.json);
  if (inspect::is_core_file(flags.log)) return triage_core(flags.log, flags.json);
  if (flags.log.empty()) throw UserError("name a log, or - to read standard input: crashbisect triage LOG");
  if (flags.log == "-" && isatty(STDIN_FILENO) != 0)
    std::fputs("Paste the log, then press Ctrl-D.\n", stderr);
  const crash::LogReading log = crash::read_log_file(flags.log);
  std::fputs((flags.json ? triage_json(log, flags.log) : crash::triage_text(log, flags.log)).c_str(), stdout);
  return exit_code::ok;
}

}  // namespace

Command triage_command() {
  const auto flags = std::make_shared<TriageFlags>();
  return {.name = "triage",
          .summary = "Say what a crash log shows, what it doesn't, and what to try next",
          .examples =
              "  crashbisect triage slurm-1234.out\n"
              "  python train.py 2>&1 | crashbisect triage -",
          .options = {{"log", "LOG", "A log or a core file, or - for standard input", &flags->log},
                      {"--pid", "PID", "Read the stacks of this process and its children", &flags->pid},
                      {"--json", "", "Print the result as JSON", &flags->json}},
          .run = [flags] { return run_triage(*flags); }};
}

}  // namespace crashbisect::cli

#include "crash/log/reporters.h"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "crash/log/deaths.h"
#include "crash/pattern.h"

namespace crashbisect::crash {
namespace {

// What shows that a line is this launcher's. A launcher that isn't listed is read too, but a trial needs more
// than its word to count as a crash.
// clang-format off
constexpr std::pair<std::string_view, std::string_view> launcher_table[] = {
    {"torchrun", R"(failed\s*\(exitcode:.*local_rank|\(SIG\w+\)\s*received\s*by\s*PID|^exitcode\s*:\s*-\d+\s*\(pid)"},
    {"torch.multiprocessing", R"(Exception:\s*process\s*\d+\s*terminated\s*with\s*signal)"},
    {"DataLoader", R"(DataLoader\s*worker\s*\(pid\s*\d+\)\s*is\s*killed)"},
    {"subprocess", R"(Error:\s*Command.*died\s*with\s*<Signals)"},
    {"joblib", R"(The\s*exit\s*codes\s*of\s*the\s*workers\s*are)"},
    {"MPI", R"(exited\s*on\s*signal\s*\d+\s*\([A-Z]|EXIT\s*STRING:|KILLED\s*BY\s*SIGNAL:)"},
    {"shell", R"(^(?:fish:.*|Command\s*)terminated\s*by\s*signal)"},
    {"DeepSpeed", R"(\]\s*exits\s*with\s*return\s*code\s*=)"},
    {"Celery", R"(Worker\s*exited\s*prematurely:|pid:\d+\s*exited\s*with\s*')"},
    {"Dask", R"(Worker\s*process\s*\d+\s*was\s*killed\s*by\s*signal)"},
    {"gunicorn", R"(Worker\s*(?:\(pid:\d+\)\s*was\s*sent|with\s*pid\s*\d+\s*was\s*terminated))"},
    {"uWSGI", R"(DAMN\s*!\s*worker|!!!\s*uWSGI\s*process)"},
    {"Airflow", R"(Task\s*exited\s*with\s*return\s*code)"},
    {"systemd", R"([Pp]rocess\s*exited,\s*code=(?:killed|dumped))"},
    {"valgrind", R"(Process\s*terminating\s*with\s*default\s*action)"},
};
// clang-format on

std::string_view launcher_of(std::string_view line) {
  static const std::deque<BytePattern> patterns = [] {
    std::deque<BytePattern> compiled;
    for (const auto& [name, pattern] : launcher_table) compiled.emplace_back(pattern);
    return compiled;
  }();
  for (size_t at = 0; at < patterns.size(); ++at) {
    if (patterns[at].found_in(line)) return launcher_table[at].first;
  }
  return {};
}

// People's sentences, source code, test names, and programs that say what they would do about a signal.
bool only_talks(std::string_view line, size_t start) {
  static const BytePattern anywhere(
      R"(\bI(?:'| [a-z])|(?:^|\s)i(?:'m|'ve| [a-z]{2})|(?i:\b(?:indicates|means|we|my|our|anyone|handlers? for|sometimes|occasionally|randomly|always|usually)\s)|)"
      R"(^(?:assert|raise|def|elif|return|echo|print|#+|//|\d+\.|[-*] )(?:[\s(]|\b)|\s(?:PASSED|XFAIL)\b|\?$)");
  static const BytePattern before(
      R"((?i)\b(?:if|when(?:ever)?|unless|you|it|this|that|which|means?|may|might|should|would|could|can|will|not|)"
      R"(expect(?:s|ed|ing)?|install\w*|regist\w*|handl(?:es?|ing)|ignor\w*|simulat\w*|send(?:ing)?)(?::|\s))");
  static const BytePattern open_quote(R"([a-z],? "[^"]*$)");
  const std::string_view lead = line.substr(0, start);
  return anywhere.found_in(line) || before.found_in(lead) || open_quote.found_in(lead) ||
         std::ranges::count(lead, '`') % 2 == 1;
}

}  // namespace

Proof weigh_report(RuleMatch& match, std::string_view line) {
  static const BytePattern pid(R"((?i)\bpid[\s:=(]*(\d+)|\bprocess\s*(\d{3,})\b)");
  const std::string signal = match.signal();
  if (signal.empty()) return Proof::none;
  const std::string_view launcher = launcher_of(line);
  if (launcher.empty()) {
    // A process that reports its own SIGTERM is shutting down as it was asked to.
    const bool stopped = (signal == "SIGKILL" || signal == "SIGTERM") && match.dialect != "signal handler";
    if (!(is_crash_signal(signal) || stopped) || only_talks(line, match.start)) return Proof::none;
  } else {
    match.dialect = launcher;
  }
  if (std::string labelled, bare; pid.found_in(line, &labelled, &bare))
    match.captures["pid"] = labelled + bare;
  return launcher.empty() ? Proof::weak : Proof::firm;
}

}  // namespace crashbisect::crash

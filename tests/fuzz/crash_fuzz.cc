// Any bytes, as a pasted log and as a trial's output.
#include <cstdint>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "crash/init/draft.h"
#include "crash/judge.h"
#include "crash/log/reader.h"
#include "crash/triage/advice.h"

namespace crashbisect::crash {
namespace {

void check_event(const Event& event) {
  invariant(event.signature.empty() == (event.kind == Outcome::pass), "all but a pass is signed");
  invariant(printable(event.message) == event.message, "a message is printable");
  invariant(event.python_frames.empty() || event.faulting_thread == FaultingThread::python,
            "only a Python thread has Python frames");
  for (size_t at = 1; at < event.threads.size(); ++at)
    invariant(!event.threads[at].faulting, "only the first thread faults");
}

void check_log(std::string_view bytes) {
  const LogReading log = read_log(bytes);
  for (const Death& death : log.deaths) check_event(death.event);
  for (const Death& death : log.deaths) {
    if (const auto cause = known_cause(death.event, log))
      invariant(!cause->mend.empty(), "a cause has a mend");
  }
  for (const NextStep& step : next_steps(log, "-"))
    invariant(step.command.find_first_of(";$`\n") == std::string::npos,
              "a log adds no shell syntax to a command");
  const std::string recipe = draft_for_log(log, "-", {});
  invariant(printable(recipe) == recipe, "a recipe is printable");

  LogReader in_chunks;
  const size_t chunk = bytes.size() % 61 + 1;
  for (size_t at = 0; at < bytes.size(); at += chunk) in_chunks.feed(bytes.substr(at, chunk));
  invariant(triage_text(in_chunks.finish(), "-") == triage_text(log, "-"), "chunks don't matter");

  constexpr Ending endings[] = {Ending::exited, Ending::signaled, Ending::timed_out};
  const Event event = judge({.ending = endings[bytes.size() % 3],
                             .exit_code = static_cast<int>(bytes.size() % 2),
                             .signal = 6,
                             .errors = valid_utf8(bytes)});
  check_event(event);
  invariant(event.kind != Outcome::hang || event.signal.empty(), "a hang has no signal");
}

}  // namespace
}  // namespace crashbisect::crash

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  crashbisect::crash::check_log({reinterpret_cast<const char*>(data), size});
  return 0;
}

#include "base/process.h"

#include <fmt/format.h>
#include <gnu/libc-version.h>
#include <poll.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/files.h"
#include "base/interrupt.h"
#include "base/text.h"

namespace crashbisect::inline base {
namespace {

// Ends the tool's process group, and reaps the tool, however the call ends.
class RunningTool {
 public:
  explicit RunningTool(pid_t pid) : pid_(pid) {}
  RunningTool(const RunningTool&) = delete;
  RunningTool& operator=(const RunningTool&) = delete;
  ~RunningTool() {
    if (pid_ > 0) finish();
  }

  // Doesn't reap the tool, so that its process id still names its group.
  [[nodiscard]] bool has_ended() const {
    siginfo_t info{};
    return waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           info.si_pid != 0;
  }

  int finish() {
    kill(-pid_, SIGKILL);
    int status = 0;
    while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    pid_ = 0;
    return status;
  }

 private:
  pid_t pid_;
};

// A file in memory can't fill up and block us as a pipe would.
Descriptor input_file(std::string_view content) {
  Descriptor file(memfd_create("input", MFD_CLOEXEC));
  if (!file || !write_all(file.get(), content) || lseek(file.get(), 0, SEEK_SET) != 0) {
    throw_errno("cannot prepare a tool's input");
  }
  return file;
}

// Reads what either stream has, waiting briefly. Returns whether there was anything.
bool drain_streams(std::array<pollfd, 2>& streams, ToolResult& result, int milliseconds) {
  // Far more than any installer's answer; a build that prints without end keeps its latest output.
  constexpr size_t most_kept = 256U << 20;
  if (poll(streams.data(), streams.size(), milliseconds) <= 0) return false;
  for (size_t i = 0; i < streams.size(); ++i) {
    if (streams[i].revents == 0) continue;
    std::array<char, 65536> buffer;
    const ssize_t count = read(streams[i].fd, buffer.data(), buffer.size());
    std::string& text = i == 0 ? result.output : result.errors;
    if (count > 0) text.append(buffer.data(), static_cast<size_t>(count));
    if (count == 0) streams[i].fd = -1;
    if (text.size() > most_kept) text.erase(0, most_kept / 2);
  }
  return true;
}

}  // namespace

Variables current_variables() {
  Variables variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (equals != std::string_view::npos) variables.emplace(text.substr(0, equals), text.substr(equals + 1));
  }
  return variables;
}

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> find_program(std::string_view name, std::string_view search_path) {
  if (contains(name, "/")) return std::string(name);
  for (const std::string& folder : split(search_path, ':')) {
    const fs::path candidate = fs::path(folder.empty() ? "." : folder) / name;
    std::error_code ignored;
    if (access(candidate.c_str(), X_OK) == 0 && fs::is_regular_file(candidate, ignored))
      return candidate.string();
  }
  return std::nullopt;
}

std::optional<std::string> find_program(std::string_view name) {
  return find_program(name, variable("PATH").value_or("/usr/bin:/bin"));
}

std::string own_program() {
  // The wheel's launcher runs the loader itself, so that is our executable, and gives its own path as
  // argv[0].
  const bool launched = getauxval(AT_BASE) == 0 && program_invocation_name[0] == '/';
  return launched ? program_invocation_name : fs::read_symlink("/proc/self/exe").string();
}

const std::string& machine_glibc_version() {
  static const std::string version = [] {
    const std::string said =
        find_program("getconf") ? run_tool({.argv = {"getconf", "GNU_LIBC_VERSION"}}).output : "";
    return said.starts_with("glibc ") ? std::string(trim(said.substr(said.find(' '))))
                                      : gnu_get_libc_version();
  }();
  return version;
}

std::string signal_name(int signal) {
  // As Linux numbers them on x86 and ARM. glibc has a function for this only from 2.32.
  static const std::vector<std::string> names = split(
      "0 HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP "
      "TTIN TTOU "
      "URG XCPU XFSZ VTALRM PROF WINCH POLL PWR SYS",
      ' ');
  return "SIG" + (signal > 0 && signal < std::ssize(names) ? names[signal] : std::to_string(signal));
}

std::optional<int> signal_number(std::string_view name) {
  std::string wanted = lower(trim(name));
  if (!wanted.starts_with("sig")) wanted.insert(0, "sig");
  for (int signal = 1; signal < NSIG; ++signal) {
    if (wanted == lower(signal_name(signal)) || wanted == fmt::format("sig{}", signal)) return signal;
  }
  return std::nullopt;
}

ToolResult run_tool(const ToolCall& call) {
  check_interrupt();
  const Descriptor input = input_file(call.input);
  Pipe output = make_pipe();
  Pipe errors = make_pipe();
  RunningTool tool(spawn({.argv = call.argv,
                          .variables = call.variables,
                          .cwd = call.cwd,
                          .input = input.get(),
                          .output = output.write.get(),
                          .errors = errors.write.get(),
                          .in_child = [] { return prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 ? 0 : errno; }}));
  output.write.close();
  errors.write.close();

  ToolResult result;
  std::array<pollfd, 2> streams{{{output.read.get(), POLLIN, 0}, {errors.read.get(), POLLIN, 0}}};
  const double start = monotonic_seconds();
  while (!tool.has_ended() && !result.timed_out) {
    check_interrupt();
    const bool streams_closed = streams[0].fd < 0 && streams[1].fd < 0;
    drain_streams(streams, result, streams_closed ? 1 : 50);
    result.timed_out = call.timeout > 0 && monotonic_seconds() - start > call.timeout;
  }
  const int status = tool.finish();
  while (drain_streams(streams, result, 0)) check_interrupt();
  if (WIFEXITED(status)) result.exit_code = WEXITSTATUS(status);
  if (WIFSIGNALED(status)) result.signal = WTERMSIG(status);
  return result;
}

}  // namespace crashbisect::inline base

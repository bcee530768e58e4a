// Starting programs, never through a shell. Safe to call from several threads.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::inline base {

using Variables = std::map<std::string, std::string>;

Variables current_variables();
// The variable's value, unless it is unset or empty.
std::optional<std::string> variable(const std::string& name);
// `name` itself if it has a slash, else the first executable of that name in `search_path`.
std::optional<std::string> find_program(std::string_view name, std::string_view search_path);
std::optional<std::string> find_program(std::string_view name);
// The path of this binary.
std::string own_program();

struct ProcessSpec {
  std::vector<std::string> argv{};  // argv[0] is looked up in the PATH of `variables`
  Variables variables = current_variables();
  std::string cwd{};
  int input = -1;  // descriptors for the three streams; -1 is /dev/null
  int output = -1;
  int errors = -1;
  // Runs between fork and exec, so it may only make async-signal-safe calls. Returns 0 or an errno.
  std::function<int()> in_child{};
  // Uses vfork, which saves a millisecond. The caller must have no other thread and no signal handler, and
  // `in_child` must change neither memory, nor the user, nor a namespace.
  bool shares_memory = false;
  // Takes the place of execve, under the same rules as `in_child`. Returns an errno if it fails.
  std::function<int(const char* program, char** arguments, char** variables)> exec{};
};

// Starts a program in its own process group, with default signal handling and no other descriptor of
// ours. Returns after the exec; the caller reaps the child. Throws Error if it can't be started.
pid_t spawn(const ProcessSpec& process);

struct ToolCall {
  std::vector<std::string> argv{};
  Variables variables = current_variables();
  std::string cwd{};
  std::string input{};
  double timeout = 0;  // seconds; 0 is none
};

struct ToolResult {
  int exit_code = -1;  // -1 if a signal ended it
  int signal = 0;
  bool timed_out = false;
  std::string output;
  std::string errors;

  [[nodiscard]] bool ok() const { return exit_code == 0; }
};

// Runs a tool to its end. It dies with us; if the user stops us it is killed and Interrupted is thrown.
ToolResult run_tool(const ToolCall& call);

// "2.36". The wheel brings a glibc of its own, so this asks a program of the machine's.
const std::string& machine_glibc_version();

// "SIGSEGV" for 11, and back. signal_number also takes "segv" and "11".
std::string signal_name(int signal);
std::optional<int> signal_number(std::string_view name);

}  // namespace crashbisect::inline base

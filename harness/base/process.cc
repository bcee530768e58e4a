#include "base/process.h"

#include <fmt/core.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/files.h"
#include "base/text.h"

namespace crashbisect::inline base {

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

std::string signal_name(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("SIG{}", signal);
}

std::optional<int> signal_number(std::string_view name) {
  std::string wanted = lower(trim(name));
  if (!wanted.starts_with("sig")) wanted.insert(0, "sig");
  for (int signal = 1; signal < NSIG; ++signal) {
    if (wanted == lower(signal_name(signal)) || wanted == fmt::format("sig{}", signal)) return signal;
  }
  return std::nullopt;
}

}  // namespace crashbisect::inline base

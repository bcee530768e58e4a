#include "trial/python_start.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "trial/procfs.h"

namespace crashbisect {
namespace {

// Enough for the interpreter's own options and the script's path.
constexpr size_t most_words_kept = 12;
constexpr size_t longest_word_kept = 4096;

// As Python finds itself, and so its environment: by the name that it was called by, with no link followed.
fs::path called_as(const std::string& name, const std::string& search_path, const fs::path& cwd) {
  if (contains(name, "/")) return cwd / name;
  for (const std::string& folder : split(search_path, ':')) {
    if (access((cwd / folder / name).c_str(), X_OK) == 0) return cwd / folder / name;
  }
  return {};
}

}  // namespace

std::optional<PythonStart> python_start_of(pid_t process) {
  const fs::path folder = fmt::format("/proc/{}", process);
  std::error_code gone;
  if (!fs::read_symlink(folder / "exe", gone).filename().string().starts_with("python")) return std::nullopt;

  PythonStart start{.argv = split(kernel_file(folder / "cmdline"), '\0'),
                    .cwd = fs::read_symlink(folder / "cwd", gone)};
  start.argv.pop_back();  // every word ends with the separator
  if (start.argv.empty()) return std::nullopt;
  if (start.argv.size() > most_words_kept) start.argv.resize(most_words_kept);
  for (std::string& word : start.argv) word = word.substr(0, longest_word_kept);

  std::string search_path;
  for (const std::string& entry : split(kernel_file(folder / "environ"), '\0')) {
    const std::string name = entry.substr(0, entry.find('='));
    if (name == entry) continue;
    if (name == "PATH") search_path = entry.substr(name.size() + 1);
    if (name == "PYTHONPATH") start.python_path = entry.substr(name.size() + 1);
  }
  start.argv[0] = called_as(start.argv[0], search_path, start.cwd).lexically_normal();
  if (start.argv[0].empty()) return std::nullopt;
  return start;
}

}  // namespace crashbisect

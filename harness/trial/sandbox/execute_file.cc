// The kernel would look for a script's interpreter among the real files, and would tell it the path of the
// script's copy. So where either is changed, we start the interpreter ourselves.
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/text.h"
#include "trial/sandbox/file_calls.h"

namespace crashbisect::trial {
namespace {

// The interpreter in the file's first line and, if it has one, its argument. Empty if the file is no script.
std::vector<std::string> interpreter_of(const ViewEntry& file) {
  if (file.type != S_IFREG || access(file.content().c_str(), X_OK) != 0) return {};
  const Descriptor script(open(file.content().c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> start{};  // the kernel reads as much
  const std::string_view text(start.data(),
                              std::max<ssize_t>(read(script.get(), start.data(), start.size()), 0));
  if (!text.starts_with("#!")) return {};
  const std::string_view line = trim(text.substr(2, text.find('\n') - 2));
  const size_t blank = line.find_first_of(" \t");
  if (blank == std::string_view::npos)
    return line.empty() ? std::vector<std::string>{} : std::vector{std::string(line)};
  return {std::string(line.substr(0, blank)), std::string(trim(line.substr(blank)))};
}

}  // namespace

Decision execute_file(const SystemCall& call, const Caller& caller, const FoundPath& found,
                      const FileView& view) {
  Redirect other{.number = call.number, .arguments = caller.arguments, .file = found.entry().path};
  std::vector<std::string> words = interpreter_of(found.entry());
  const FoundPath program =
      words.empty() ? found : find_for(caller, AT_FDCWD, words[0], LastLink::follow, view);
  if (!found.diverted && !program.diverted) return Proceed{};
  if (program.error != 0 || !program.entry().exists())
    return Answer{-(program.error != 0 ? program.error : ENOENT)};
  other.data[call.file.path] = program.entry().content() + '\0';
  if (!words.empty()) {
    const bool starts_at_descriptor = call.file.folder >= 0 && caller.integer(call.file.folder) != AT_FDCWD;
    words.push_back(starts_at_descriptor ? found.entry().path
                                         : caller.read_text(caller.arguments[call.file.path]).value_or(""));
    other.first_words = std::move(words);
  }
  return other;
}

}  // namespace crashbisect::trial

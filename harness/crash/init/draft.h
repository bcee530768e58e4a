// A first recipe, with comments, for a script or for the crash in a log.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "crash/log/reader.h"

namespace crashbisect::crash {

enum class DraftSource { python_script, shell_script, log };

// By the file's name, and failing that by its first bytes.
DraftSource draft_source_of(const std::filesystem::path& file, std::string_view beginning);

struct DraftPlace {
  // Where the recipe will be saved, so that its paths can be relative. If empty they are absolute.
  std::filesystem::path recipe{};
  std::string default_python{};  // the version that a recipe gets if it names none; may be empty
  std::string environment{};     // the folder of the user's environment; may be empty
  std::map<std::string, std::string> installed{};  // its packages from an index, and their versions
};

std::string draft_for_python_script(const std::filesystem::path& script, const DraftPlace& place);
std::string draft_for_shell_script(const std::filesystem::path& script, const DraftPlace& place);
std::string draft_for_log(const LogReading& log, const std::filesystem::path& file, const DraftPlace& place);

}  // namespace crashbisect::crash

// What a Python script needs in order to run.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::crash {

struct ScriptNeeds {
  bool declared = false;  // by inline metadata (PEP 723); otherwise `requirements` is a guess
  std::vector<std::string> requirements{};
  std::vector<std::string> optional{};  // imported only under `try`
  std::string requires_python{};
  std::string as_of{};
  std::vector<std::string> unread_settings{};          // of the metadata, that would change what is installed
  std::vector<std::filesystem::path> local_modules{};  // files and folders beside the script
};

// Throws UserError if the inline metadata is wrong.
ScriptNeeds read_script_needs(const std::filesystem::path& script);

// The package that usually provides a top-level module: "scikit-learn" for "sklearn".
std::string package_of_module(std::string_view module);

}  // namespace crashbisect::crash

// The worker's side of injected/sandbox/protocol.h: it tells the job's processes which names the view has
// changed.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"

namespace crashbisect::trial {

// Where in a path a name may now lead to another file.
enum class NameUse { last, anywhere };

class NameTable {
 public:
  // Creates the file, which every user can read.
  explicit NameTable(const fs::path& file);
  NameTable(const NameTable&) = delete;
  NameTable& operator=(const NameTable&) = delete;
  ~NameTable();

  // Marks the last name of the path.
  void mark(std::string_view path, NameUse use);
  // Says that the folder which holds this path may have other entries now.
  void mark_folder_of(std::string_view path) { mark(path.substr(0, path.rfind('/')), NameUse::last); }
  void mark_everything();

  [[nodiscard]] std::string save() const;
  void restore(const std::string& saved);

 private:
  char* flags_;
};

}  // namespace crashbisect::trial

// A scratch folder to write input files into, which is also the current folder.
#pragma once

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/files.h"
#include "packaging/lists/package_list.h"

namespace crashbisect::inline packaging {

using Texts = std::vector<std::string>;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

// The message of the UserError that `action` throws.
template <typename Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const UserError& error) {
    return error.what();
  }
  return "(accepted)";
}

class ScratchFolderTest : public testing::Test {
 protected:
  ScratchFolderTest() { fs::current_path(folder); }
  ~ScratchFolderTest() override { fs::current_path(before_); }

  [[nodiscard]] std::string at(const std::string& name) const { return (folder / name).string(); }
  static PackageList list(const std::string& content) {
    write_file("list.txt", content);
    return read_package_list("list.txt");
  }
  static std::string list_refusal(const std::string& content) {
    return refusal_of([&] { list(content); });
  }

 private:
  fs::path before_ = fs::current_path();
  TempDir scratch_{fs::temp_directory_path(), "crashbisect é "};

 protected:
  fs::path folder = fs::canonical(scratch_.path());
};

// ASCII as PowerShell saves it.
inline std::string as_utf16(const std::string& text) {
  std::string bytes = "\xFF\xFE";
  for (const char character : text) bytes += {character, '\0'};
  return bytes;
}

// "name==version" of each entry, with a conda build or a local path after it.
inline Texts spelled(const std::vector<LockEntry>& entries) {
  Texts texts;
  for (const LockEntry& entry : entries) {
    std::string text = entry.name + "==" + entry.version;
    if (entry.kind == EntryKind::conda) text += " conda " + entry.build + " " + entry.source;
    if (entry.kind == EntryKind::local) text += (entry.editable ? " -e " : " at ") + entry.source;
    texts.push_back(text);
  }
  return texts;
}

}  // namespace crashbisect::inline packaging

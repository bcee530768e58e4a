// The exact content of an environment. It names no URL.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/stored.h"

namespace crashbisect::inline packaging {

inline constexpr std::string_view absent_value = "absent";  // the version of a package that isn't installed

enum class EntryKind {
  wheel,
  conda,
  commit,  // a wheel built from a commit
  local,   // an editable or local install that came along from the user's environment
};

struct LockEntry {
  EntryKind kind = EntryKind::wheel;
  std::string name{};  // normalized, except for conda
  std::string version{};
  std::vector<std::string> hashes{};  // "sha256:..."
  std::string build{};                // conda: the build string; commit: the commit's id
  std::string source{};               // conda: the channel's name; commit and local: the path
  bool editable = false;

  bool operator==(const LockEntry&) const = default;
  STORED(kind, name, version, hashes, build, source, editable)
};

struct Lock {
  std::string python{};              // the interpreter's full version
  std::vector<LockEntry> entries{};  // sorted by name

  [[nodiscard]] const LockEntry* find(std::string_view name) const;
  bool operator==(const Lock&) const = default;
  STORED(python, entries)
};

// A package that differs between two locks. `from` or `to` is "absent" where it isn't installed.
struct Move {
  std::string package{};
  std::string from{};
  std::string to{};
  STORED(package, from, to)
};

// Python first, if it differs, then packages by name.
std::vector<Move> lock_difference(const Lock& from, const Lock& to);

}  // namespace crashbisect::inline packaging

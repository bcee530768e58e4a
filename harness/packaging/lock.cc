#include "packaging/lock.h"

#include <algorithm>
#include <map>

#include "packaging/version.h"

namespace crashbisect::inline packaging {

const LockEntry* Lock::find(std::string_view name) const {
  const auto entry = std::ranges::find_if(
      entries, [&](const LockEntry& e) { return e.name == name || normalize_name(e.name) == name; });
  return entry == entries.end() ? nullptr : &*entry;
}

std::vector<Move> lock_difference(const Lock& from, const Lock& to) {
  const std::string absent(absent_value);
  std::map<std::string, Move> packages;
  for (const LockEntry& entry : from.entries) {
    packages[normalize_name(entry.name)] = {entry.name, entry.version, absent};
  }
  for (const LockEntry& entry : to.entries) {
    packages.try_emplace(normalize_name(entry.name), Move{entry.name, absent, ""}).first->second.to =
        entry.version;
  }
  std::vector<Move> moves;
  if (from.python != to.python) moves.push_back({"python", from.python, to.python});
  for (const auto& [name, move] : packages) {
    if (name != "python" && !same_version(move.from, move.to)) moves.push_back(move);
  }
  return moves;
}

}  // namespace crashbisect::inline packaging

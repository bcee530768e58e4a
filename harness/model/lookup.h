// A question that a stage needs answered from outside the trials: by the index, the resolver or git.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/stored.h"
#include "model/answer.h"

namespace crashbisect::inline model {

// `releases`, `edge_commits` and `commit_line` ask what lies between the two `ends` of `package`.
// `resolvable` asks whether the resolver accepts `point`. `merged_line` asks for the commit `ends[1]` and
// the branch that it merged into `ends[0]`.
NAMED_ENUM(LookupKind, releases, resolvable, edge_commits, commit_line, merged_line)

struct Lookup {
  LookupKind kind = LookupKind::releases;
  std::string package{};
  std::vector<std::string> ends{};
  Point point{};

  auto operator<=>(const Lookup&) const = default;
  STORED(kind, package, ends, point)
};

struct LookupResult {
  std::vector<std::string> versions{};
  std::vector<Commit> commits{};
  std::optional<Commit> merge{};
  std::string failure{};  // why there is no answer, or why the resolver refuses
  STORED(versions, commits, merge, failure)
};

}  // namespace crashbisect::inline model

// A question that a stage needs answered from outside the trials: by the index, the resolver or git.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/stored.h"
#include "model/answer.h"

namespace crashbisect::inline model {

// `releases`, `edge_commits` and `commit_line` ask what lies between the two `ends` of `package`;
// for `releases`, the second may be "latest", and yanked ones are left out.
// `resolvable` asks whether the resolver accepts `point`. `merged_line` asks for the commit `ends[1]` and
// the branch that it merged into `ends[0]`.
// `commit_weights` ranks the commits `ends[2]` and on against the stored Event `ends[0]`; `ends[1]` is
// "fixed" or empty. `script` runs the embedded Python file `package` with the interpreter of `point`, and
// `ends` as a JSON list on its standard input.
NAMED_ENUM(LookupKind, releases, resolvable, edge_commits, commit_line, merged_line, script, commit_weights)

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
  std::string output{};   // of a script
  std::vector<double> weights{};
  STORED(versions, commits, merge, failure, output, weights)
};

}  // namespace crashbisect::inline model

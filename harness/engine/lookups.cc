#include "engine/lookups.h"

#include <string>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "env/history.h"
#include "model/codec.h"
#include "model/launch.h"
#include "plan/releases.h"

namespace crashbisect::engine {
namespace {

// What our scripts may import.
void write_importable_modules(const fs::path& folder) {
  constexpr std::string_view package = "engine/embedded/script_edits/";
  write_file(folder / notebook_runner, embedded_file("engine/embedded/run_notebook.py"));
  make_folders(folder / "script_edits");
  for (const auto& [name, content] : embedded_files()) {
    if (name.starts_with(package)) write_file(folder / "script_edits" / name.substr(package.size()), content);
  }
}

}  // namespace

LookupResult answer_lookup(const Lookup& lookup, const Plan& plan, env::Installer& installer,
                           EnvironmentPool& environments) {
  if (lookup.kind == LookupKind::resolvable)
    return {.failure = environments.resolvable(lookup.point) ? "" : "refused"};
  if (lookup.kind == LookupKind::script) {
    const TempDir modules(fs::temp_directory_path(), "crashbisect-");
    write_importable_modules(modules.path());
    const std::string script = "import sys; sys.path.append(sys.argv.pop()); exec(sys.argv.pop())";
    const ToolResult result = run_tool({.argv = {environments.python_of(lookup.point), "-I", "-c", script,
                                                 std::string(embedded_file(lookup.package)), modules.path()},
                                        .cwd = plan.recipe.workload.cwd,
                                        .input = encode(lookup.ends)});
    if (!result.ok()) throw Error(fmt::format("{} failed: {}", lookup.package, last_lines(result.errors, 3)));
    return {.output = result.output};
  }
  const std::string& from = lookup.ends.at(0);
  const std::string& to = lookup.ends.at(1);
  if (lookup.kind == LookupKind::releases)
    return {.versions = plan::releases_between(installer, plan, lookup.package, from, to, lookup.point)};
  const Repository& repository = plan.recipe.repos.at(lookup.package);
  const std::string& cache = plan.settings.cache;
  if (lookup.kind == LookupKind::commit_weights) {
    const std::vector<std::string> line(lookup.ends.begin() + 2, lookup.ends.end());
    return {.weights =
                env::commit_weights(repository, line, {decode<Event>(from)},
                                    to.empty() ? env::EdgeKind::introduced : env::EdgeKind::fixed, cache)};
  }
  if (lookup.kind == LookupKind::merged_line) {
    return {.commits = env::merged_line(repository, to, cache, from),
            .merge = env::commit_of_revision(repository, to, cache)};
  }
  const std::string first = env::commit_of_release(repository, lookup.package, from, cache).id;
  const std::string last = env::commit_of_release(repository, lookup.package, to, cache).id;
  return {.commits = lookup.kind == LookupKind::commit_line
                         ? env::commit_line(repository, first, last, cache)
                         : env::commits_between(repository, first, last, cache)};
}

}  // namespace crashbisect::engine

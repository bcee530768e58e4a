#include "engine/lookups.h"

#include <string>

#include "base/error.h"
#include "base/files.h"
#include "base/interrupt.h"
#include "base/text.h"
#include "crash/judge.h"
#include "crash/triage/known_causes.h"
#include "engine/precautions.h"
#include "env/history.h"
#include "model/codec.h"
#include "model/launch.h"
#include "plan/releases.h"
#include "plan/suspect_packages.h"
#include "trial/executor/executor.h"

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

// Collecting tests imports the user's code, which may write or connect as the job does.
bool runs_users_code(const Lookup& lookup) { return lookup.package.ends_with("/collect_tests.py"); }

// Runs a tool as protected as a trial of the plan. It can really write only to `folder`.
ToolResult run_protected(const ToolCall& call, const fs::path& folder, const Plan& plan,
                         const Conditions& conditions) {
  write_file(folder / "input", call.input);
  Launch launch{.argv = {"sh", "-c", R"(exec "$@" <"$0/input" >"$0/output")", folder},
                .variables = call.variables,
                .cwd = call.cwd,
                .trace = plan.settings.trace,
                .isolated = conditions.isolated,
                .protection = {.private_view = true,
                               .shared_paths = {folder},
                               .write_limit = plan.settings.protection.write_limit}};
  launch.argv.insert(launch.argv.end(), call.argv.begin(), call.argv.end());
  const std::unique_ptr<trial::Executor> executor =
      trial::make_local_executor({.worker_program = own_program()});
  executor->submit(launch);
  std::vector<Observation> ended;
  while ((ended = executor->poll(0.1)).empty()) check_interrupt();
  const Observation& seen = ended.front();
  if (seen.refusal) stop_for_refusal(seen, plan, conditions);
  if (seen.ending != Ending::exited) return {.output = "", .errors = seen.errors + seen.reason};
  return {.exit_code = seen.exit_code,
          .output = try_read_file(folder / "output").value_or(""),
          .errors = seen.errors};
}

std::string run_script(const Lookup& lookup, const Plan& plan, EnvironmentPool& environments) {
  const TempDir modules(fs::temp_directory_path(), "crashbisect-");
  write_importable_modules(modules.path());
  const std::string script = "import sys; sys.path.append(sys.argv.pop()); exec(sys.argv.pop())";
  const ToolCall call{.argv = {environments.python_of(lookup.point), "-I", "-B", "-c", script,
                               std::string(embedded_file(lookup.package)), modules.path()},
                      .cwd = plan.recipe.workload.cwd,
                      .input = encode(lookup.ends)};
  const Conditions reducing{.isolated = plan.settings.reduce.isolate};
  const ToolResult result = runs_users_code(lookup) && has_private_view(plan, reducing)
                                ? run_protected(call, modules.path(), plan, reducing)
                                : run_tool(call);
  if (!result.ok()) throw Error(fmt::format("{} failed: {}", lookup.package, last_lines(result.errors, 3)));
  return result.output;
}

CrashContext context_of(const Observation& seen, const Point& point, const Plan& plan,
                        EnvironmentPool& environments) {
  const Event event = crash::judge(seen);
  CrashContext context;
  if (needs_environment(plan)) {
    const std::string root = fs::path(environments.python_of(point)).parent_path().parent_path();
    context = plan::find_suspect_packages({event, seen.libraries, seen.imports}, root, plan);
  }
  if (const auto known = crash::known_cause(event, seen.errors + read_file("/proc/cpuinfo"))) {
    context.known_cause = known->cause + " " + known->mend;
    context.needs_no_search = known->certain;
  }
  return context;
}

}  // namespace

LookupResult answer_lookup(const Lookup& lookup, const Plan& plan, env::Installer& installer,
                           EnvironmentPool& environments, const store::RunStore& store) {
  if (lookup.kind == LookupKind::resolvable)
    return {.failure = environments.resolvable(lookup.point) ? "" : "refused"};
  if (lookup.kind == LookupKind::script) return {.output = run_script(lookup, plan, environments)};
  const std::string& from = lookup.ends.at(0);
  if (lookup.kind == LookupKind::suspects)
    return {.context = context_of(store.observation(parse_integer(from).value_or(0)), lookup.point, plan,
                                  environments)};
  if (lookup.kind == LookupKind::all_releases)
    return {.releases = plan::Releases(installer, lookup.package, plan, lookup.point).around(from)};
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

#include "engine/environment_audit.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "env/installed.h"
#include "packaging/version.h"

namespace crashbisect::engine {
namespace {

// A check starts Python, and a PYTHONPATH that names the trial's folder would call for one each time.
constexpr size_t most_checks_per_environment = 4;

std::vector<std::string> packages_under_test(const Point& point) {
  std::vector<std::string> packages;
  for (const auto& [axis, value] : point) {
    if (axis.shapes_environment() && axis != "python") packages.push_back(axis.subject());
  }
  return packages;
}

bool starts_from(const PythonStart& start, const fs::path& root) {
  std::error_code missing;
  return fs::equivalent(fs::path(start.argv[0]).parent_path(), root / "bin", missing);
}

// Later `-c` calls are mostly a pool's workers, which take over their parent's path whatever their own is.
void refuse_shadowed_starts(const Point& point, const env::Environment& environment,
                            const std::vector<PythonStart>& own) {
  for (const PythonStart& start : own) {
    if (start.is_command || (&start != own.data() && std::ranges::count(start.argv, "-c") > 0)) continue;
    Variables variables = current_variables();
    variables["PYTHONPATH"] = start.python_path;
    variables.erase("PYTHONHOME");
    if (const auto reason = env::find_shadowing(environment.root, packages_under_test(point), start.argv,
                                                start.cwd, variables)) {
      throw UserError("in a Python that the job starts, " + *reason);
    }
  }
}

}  // namespace

void refuse_shadowing(const Point& point, const env::Environment& environment, const Launch& request) {
  // A recipe's own folder and variables leave no way for another copy of a package to get in.
  if (request.cwd.empty() && request.argv[0] == environment.python &&
      !request.variables.contains("PYTHONPATH"))
    return;
  const std::vector<std::string> packages = packages_under_test(point);
  if (packages.empty() && !point.contains("python")) return;
  if (const auto reason =
          env::find_shadowing(environment.root, packages, request.argv, request.cwd, request.variables)) {
    throw UserError(*reason);
  }
}

std::optional<std::string> find_replacement(const Point& point, const Lock& lock,
                                            const std::map<std::string, std::string>& versions) {
  for (const std::string& package : packages_under_test(point)) {
    const LockEntry* locked = lock.find(package);
    const auto found = versions.find(package);
    if (found == versions.end()) continue;
    if (locked == nullptr) return fmt::format("installs {}, which should be absent", package);
    if (found->second != locked->version && !same_version(found->second, locked->version))
      return fmt::format("replaces {} {} with {}", package, locked->version, printable(found->second));
  }
  return std::nullopt;
}

std::map<std::string, std::string> versions_in(const env::Environment& environment) {
  std::map<std::string, std::string> versions;
  try {
    for (const LockEntry& entry : env::inspect_environment(environment.root).entries)
      versions[entry.name] = entry.version;
  } catch (const Error&) {
    // It is damaged, which is another matter.
  }
  return versions;
}

bool PythonAudit::is_new(const env::Environment& environment, const std::vector<PythonStart>& starts) {
  std::string key;
  for (const PythonStart& start : starts) key += start.argv[0] + '\n' + start.python_path + '\n';
  std::set<std::string>& checked = checked_[environment.root];
  return checked.size() < most_checks_per_environment && checked.insert(key).second;
}

std::optional<Note> PythonAudit::check(const Point& point, const env::Environment& environment,
                                       const std::vector<PythonStart>& starts) {
  if (std::ranges::all_of(starts, &PythonStart::is_command) || !is_new(environment, starts))
    return std::nullopt;
  std::vector<PythonStart> own;
  std::vector<PythonStart> foreign;
  for (const PythonStart& start : starts)
    (starts_from(start, environment.root) ? own : foreign).push_back(start);
  refuse_shadowed_starts(point, environment, own);

  const fs::path original = plan_.recipe.environment.copy_of;
  std::optional<Note> note;
  for (const PythonStart& start : foreign) {
    const std::string python = printable(start.argv[0]);
    const std::string has = join(env::packages_of_python(start.argv[0], packages_under_test(point)), " and ");
    // Beside the right Python, another may be a helper's, such as a cloud tool's. The user's own is not.
    const bool is_original =
        !original.empty() && fs::exists(original / "pyvenv.cfg") && starts_from(start, original);
    if ((own.empty() || is_original) && (!has.empty() || point.contains("python"))) {
      throw UserError(fmt::format(
          "the job starts {}, which isn't the Python of the environment under test, so {} would be "
          "the same at every point. Have it call plain `python`: no `activate`, `uv run`, "
          "`conda run` or full path.",
          python, has.empty() ? "the Python" : has));
    }
    if (!has.empty()) note = make_note(NoteKind::second_python, python, has);
    if (own.empty()) note = make_note(NoteKind::foreign_python, python);
  }
  return note;
}

}  // namespace crashbisect::engine

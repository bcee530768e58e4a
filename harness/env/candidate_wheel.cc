#include "env/candidate_wheel.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/secrets.h"
#include "base/text.h"
#include "env/cache/layout.h"
#include "env/cache/marks.h"
#include "env/wheels/locals.h"
#include "model/launch.h"
#include "packaging/requirement.h"
#include "packaging/wheel_name.h"

namespace crashbisect::env {
namespace {

// Leaves the wheel in SCRATCH/wheel.
void build_checkout(const std::string& path, const EnvironmentSpec& spec,
                    const std::map<std::string, Repository>& repos, const Lock& bad, Toolbox& toolbox,
                    const fs::path& scratch) {
  const std::string name = local_project_name(path);
  const auto repository = repos.find(name);
  const bool has_command = repository != repos.end() && !repository->second.build.empty();
  if (!has_command && !fs::exists(path + "/pyproject.toml") && !fs::exists(path + "/setup.py"))
    throw UserError(fmt::format(
        "--try: {} has no pyproject.toml or setup.py; name a project's folder, or a wheel", printable(path)));
  const Interpreter python = toolbox.python(spec);
  ToolResult result;
  if (has_command) {
    copy_project_sources(path, scratch / "source");
    make_folders(scratch / "wheel");
    ToolCall call{.cwd = scratch / "source"};
    for (const std::string& word : repository->second.build)
      call.argv.push_back(expand_placeholders(word, {{"out", scratch / "wheel"}, {"python", python.path}}));
    result = run_tool(call);
  } else {
    const LockEntry local{.version = bad.find(name) != nullptr ? bad.find(name)->version : "",
                          .source = path};
    result = build_project_copy(local, python, spec.sources, toolbox, scratch);
  }
  if (result.ok() && wheel_inside(scratch / "wheel")) return;
  throw UserError(fmt::format(
      "--try: a copy of {} doesn't build a wheel for Python {}. Build one yourself, and give that.\n{}",
      printable(path), python.version, fit_to_show(last_lines(uv_reason(result.errors), 8))));
}

}  // namespace

LockEntry candidate_wheel(const std::string& path, const EnvironmentSpec& spec,
                          const std::map<std::string, Repository>& repos, const Lock& bad,
                          const InstallerOptions& options) {
  const CacheWork work(options.cache);
  fs::path wheel = path;
  if (fs::is_directory(path)) {
    Toolbox toolbox(options);
    build_checkout(path, spec, repos, bad, toolbox, work.folder());
    wheel = *wheel_inside(work.folder() / "wheel");
  }
  const std::optional<WheelName> name = parse_wheel_name(wheel.filename().string());
  if (!name) {
    throw UserError(
        fmt::format("--try: {} isn't named like a wheel (NAME-VERSION-PYTHON-ABI-PLATFORM.whl); give a wheel "
                    "under its own name, or a project's folder",
                    printable(path)));
  }
  const std::string bytes = read_file(wheel);
  const fs::path kept =
      mark_item(options.cache, cache_folder::local_wheels, cache_key(bytes)) / wheel.filename();
  if (!fs::exists(kept)) write_file(kept, bytes);
  constexpr size_t id_digits = 8;
  return {.kind = EntryKind::local,
          .name = name->package,
          .version = name->version,
          .build = "local." + sha256(bytes).substr(0, id_digits),
          .source = kept};
}

}  // namespace crashbisect::env

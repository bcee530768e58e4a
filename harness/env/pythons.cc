#include "env/pythons.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/secrets.h"
#include "base/text.h"
#include "env/cache/layout.h"
#include "env/cache/marks.h"
#include "env/cache/tree.h"
#include "env/conda/conda.h"
#include "env/probe.h"
#include "packaging/version.h"
#include "packaging/wheel_name.h"

namespace crashbisect::env {
namespace {

bool is_release_of(const std::string& version, const std::string& wanted) {
  return version.starts_with(wanted) &&
         (version.size() == wanted.size() || !std::isdigit(version[wanted.size()]));
}

// "3.13" of "3.13t" or "python3.13".
std::string python_number(std::string wanted) {
  if (wanted.starts_with("python")) wanted.erase(0, 6);
  if (wanted.ends_with('t')) wanted.pop_back();
  return wanted.empty() ? "3" : wanted;
}

// Patch releases that were fetched by name are kept apart, or "3.12" would come to mean an old one that a
// search left behind.
std::string provided_folder(const std::string& version, const std::string& tools) {
  return tools + (split(version, '.').size() > 2 ? "/python/patches" : "/python");
}

// The interpreters in a folder of installations that are named by their version, the newest first.
std::vector<std::string> installed_under(const fs::path& folder, const std::string& version) {
  static const RE2 named(R"((?:[a-z]+-)?(3[\d.]*\d).*)");
  std::vector<std::pair<Version, std::string>> found;
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(folder, missing)) {
    const std::string name = entry.path().filename();
    std::string number;
    if (!RE2::FullMatch(name, named, &number) || !is_release_of(number, version)) continue;
    if (name.starts_with("conda-") && !fs::exists(entry.path() / ready_mark)) continue;
    if (const auto parsed = Version::parse(number)) found.emplace_back(*parsed, entry.path() / "bin/python3");
  }
  std::ranges::sort(found, std::greater());
  std::vector<std::string> programs;
  for (const auto& [number, program] : found) programs.push_back(program);
  return programs;
}

std::optional<std::string> provide_through_uv(const std::string& version, Toolbox& toolbox) {
  const IndexSettings settings{.network = index_settings({}).network};
  if (value_in(settings.network, "UV_PYTHON_DOWNLOADS") == "never") return "UV_PYTHON_DOWNLOADS is never";
  ToolCall call = toolbox.uv_call_with({"python", "install", "--no-bin", "--no-cache", "--install-dir",
                                        provided_folder(version, toolbox.options().tools), version},
                                       settings);
  call.variables["UV_PYTHON_DOWNLOADS"] = "manual";
  const ToolResult result = run_tool(call);
  if (result.ok()) return std::nullopt;
  return fit_to_show(last_lines(uv_reason(result.errors), 1));
}

std::optional<std::string> provide_through_conda(const std::string& version,
                                                 const InstallerOptions& options) {
  if (!find_conda()) return "there is no micromamba, mamba or conda";
  Conda conda(options.cache);
  const auto solved = conda.solve({python_match_spec(version)}, {});
  if (std::holds_alternative<Unbuildable>(solved)) return "it has no such version";
  const Lock lock = lock_of_records(std::get<0>(solved));
  const fs::path prefix = fmt::format("{}/conda-{}{}", provided_folder(version, options.tools), lock.python,
                                      version.ends_with('t') ? "t" : "");
  if (fs::exists(prefix / ready_mark)) return std::nullopt;
  remove_tree(prefix);
  if (const auto refusal = conda.create(prefix, lock.entries, {}, Conda::Use::run)) return refusal->reason;
  write_file(prefix / ready_mark, "");
  return std::nullopt;
}

// A program that was built with a shared libpython names the folder of that library, which other users can't
// enter.
void point_at_own_libraries(const fs::path& program, const std::string& old_prefix) {
  std::string bytes = read_file(program);
  const std::string old_folder = old_prefix + "/lib" + '\0';
  const std::string relative = std::string("$ORIGIN/../lib") + '\0';
  if (old_folder.size() < relative.size()) return;
  for (size_t at = bytes.find(old_folder); at != std::string::npos; at = bytes.find(old_folder, at + 1)) {
    bytes.replace(at, relative.size(), relative);
  }
  write_file(program, bytes);
  fs::permissions(program, fs::perms{0755});
}

void copy_installation(const fs::path& from, const fs::path& to) {
  make_folders(to);
  for (auto entry = fs::recursive_directory_iterator(from); entry != fs::end(entry); ++entry) {
    const fs::path name = entry->path().filename();
    const fs::path target = to / entry->path().lexically_relative(from);
    if (entry->is_symlink()) {
      fs::copy_symlink(entry->path(), target);
    } else if (entry->is_directory()) {
      make_folders(target);
      if (name == "site-packages" || name == "test" || name.string().starts_with("config-")) {
        entry.disable_recursion_pending();
      }
    } else if (entry->is_regular_file()) {
      fs::copy_file(entry->path(), target);
      fs::last_write_time(target, entry->last_write_time());  // or the bytecode is stale
    }
  }
}

}  // namespace

std::vector<std::string> python_candidates(const std::string& version, const std::string& tools) {
  const Variables variables = current_variables();
  const std::string home = value_in(variables, "HOME");
  const std::string data = value_in(variables, "XDG_DATA_HOME", home + "/.local/share");
  std::vector<fs::path> install_folders{value_in(variables, "PYENV_ROOT", home + "/.pyenv") + "/versions",
                                        value_in(variables, "UV_PYTHON_INSTALL_DIR", data + "/uv/python"),
                                        home + "/.asdf/installs/python",
                                        data + "/mise/installs/python",
                                        tools + "/python",
                                        provided_folder(version, tools)};
  const auto numbers = split(version, '.');
  const std::string minor = numbers.size() > 1 ? numbers[0] + "." + numbers[1] : version;
  std::vector<std::string> programs, shims;
  for (const fs::path folder : split(value_in(variables, "PATH") + ":/usr/local/bin:/usr/bin", ':')) {
    const bool is_shims = folder.filename() == "shims";
    if (is_shims) install_folders.push_back(folder.parent_path() / "versions");
    for (const auto& name : {"python" + minor, std::string("python3")})
      (is_shims ? shims : programs).push_back(folder / name);
  }
  for (const auto& install_folder : install_folders)
    std::ranges::copy(installed_under(install_folder, version), std::back_inserter(programs));
  programs.insert(programs.end(), shims.begin(), shims.end());

  std::set<fs::path> seen;
  std::erase_if(programs, [&](const std::string& program) {
    std::error_code missing;
    const fs::path real = fs::canonical(program, missing);
    const std::string name = real.filename();
    const bool is_another = name.starts_with("python3.") && !is_release_of(name, "python" + minor);
    return missing || is_another || !seen.insert(real).second;
  });
  return programs;
}

std::optional<Interpreter> find_interpreter(const std::string& wanted, const InstallerOptions& options,
                                            bool unpatched) {
  if (contains(wanted, "/")) {
    const auto python = probe_interpreter(fs::is_directory(wanted) ? python_in(wanted) : wanted);
    if (python) return python;
    throw UserError(
        fmt::format("{} doesn't run, or isn't CPython 3.6 or later. Give a version such as 3.11, or "
                    "the path of an interpreter.",
                    wanted));
  }
  if (wanted.empty()) {
    if (auto python = probe_interpreter(find_program("python3").value_or(""))) return python;
  }
  const std::string version = python_number(wanted);
  std::optional<Interpreter> private_one;
  for (const auto& program : python_candidates(version, options.tools)) {
    auto python = probe_interpreter(program);
    if (!python || !is_release_of(python->version, version)) continue;
    if (python->abi.ends_with('t') != wanted.ends_with('t') || (unpatched && python->prefix == "/usr"))
      continue;
    if (options.audience == Audience::owner || everyone_can_reach(python->path)) return python;
    if (!private_one) private_one = python;
  }
  return private_one;
}

void provide_interpreter(const std::string& version, Toolbox& toolbox, bool unpatched) {
  const std::string number = python_number(version);
  if (number != "3" && wheel_target(number).python < *Version::parse("3.6")) {
    throw UserError(fmt::format("Python {} is too old: uv makes environments for 3.6 and later", number));
  }
  const InstallerOptions& options = toolbox.options();
  make_folders(options.tools);
  const auto alone = FileLock::acquire(options.tools + "/python.lock", FileLock::Mode::exclusive);
  if (find_interpreter(version, options, unpatched)) return;
  const std::string wanted = number + (version.ends_with('t') ? "t" : "");
  const auto from_uv = provide_through_uv(wanted, toolbox);
  if (!from_uv) return;
  const auto complaint = [&](const std::string& from_conda) {
    return fmt::format(
        "Python {} isn't on this machine, and couldn't be provided.\n  uv: {}\n  conda-forge: {}\n"
        "Install it (with pyenv, for instance), or give an interpreter's path as the python.",
        wanted, *from_uv, from_conda);
  };
  std::optional<std::string> from_conda;
  try {
    from_conda = provide_through_conda(wanted, options);
  } catch (const Error& error) {
    throw Error(complaint(error.what()));
  }
  if (from_conda) throw MissingPython(complaint(*from_conda));
}

Interpreter share_interpreter(const Interpreter& python, const std::string& cache) {
  if (everyone_can_reach(python.path)) return python;
  const fs::path shared = reachable_cache(cache);
  const fs::path prefix = shared / cache_folder::shared_pythons / python.identity;
  const fs::path program = prefix / "bin" / fs::path(python.path).filename();
  const auto alone = FileLock::acquire(cache_lock_file(shared, python.identity), FileLock::Mode::exclusive);
  if (!fs::exists(prefix / ready_mark)) {
    mark_item(shared, cache_folder::shared_pythons, python.identity);
    remove_tree(prefix);
    try {
      copy_installation(python.prefix + "/lib", prefix / "lib");
      write_file(program, read_file(python.path));
      point_at_own_libraries(program, python.prefix);
      fs::permissions(program, fs::perms{0755});
    } catch (const fs::filesystem_error& error) {
      throw Error(
          fmt::format("can't copy {} to where other users can run it: {}", python.prefix, error.what()));
    }
    open_to_everyone(prefix.parent_path());
    write_file(prefix / ready_mark, "");
  }
  const auto copy = probe_interpreter(program);
  if (copy) return *copy;
  throw Error(
      fmt::format("other users can't run {}, and a copy of it doesn't work. Install Python {} where they "
                  "can reach it.",
                  python.path, python.version));
}

}  // namespace crashbisect::env

#include "packaging/lists/locked_packages.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "base/input/toml.h"
#include "base/input/values.h"
#include "base/process.h"
#include "base/text.h"
#include "packaging/requirement.h"
#include "packaging/version.h"
#include "packaging/wheel_name.h"

namespace crashbisect::inline packaging {
namespace {

// The first version of Python that a text names, or "".
std::string python_named_in(const std::string& text) {
  static const RE2 form(
      R"((?m)^(?:version(?:_info)? *= *|Python |c?python[-@]?)?(3\.\d{1,2}(?:\.\d{1,3})?)\b)");
  std::string version;
  RE2::PartialMatch(text, form, &version);
  return version;
}

bool holds_wheels(const fs::path& folder) {
  std::error_code missing;
  const fs::directory_iterator files(folder, missing);
  return std::any_of(fs::begin(files), fs::end(files),
                     [](const auto& file) { return file.path().extension() == ".whl"; });
}

}  // namespace

LockReader::LockReader(const InputText& input, const ListOptions& options, PackageListBuilder& builder)
    : target{.extras = options.extras}, place_(input.place), options_(options), builder_(builder) {
  const fs::path file = place_.file->folder / "pyproject.toml";
  if (std::error_code ignored; fs::is_regular_file(file, ignored))
    project_ = parse_toml(read_input(Field::of_flag(place_.text(), file)));
}

void LockReader::choose_python(const std::string& specifiers) {
  const auto take = [&](const std::string& python) {
    if (python.empty() || !satisfies(wheel_target(python).python, specifiers)) return false;
    builder_.list().python = target.python = python;
    return true;
  };
  if (const std::string python = python_named_in(options_.python); !python.empty()) {
    if (take(python)) return;
    place_.fail(fmt::format("this lock is for Python {}, not {}; give another --python",
                            printable(specifiers), python));
  }
  for (const char* file : {".venv/pyvenv.cfg", ".python-version"}) {
    if (take(python_named_in(try_read_file(place_.file->folder / file).value_or("")))) return;
  }
  const std::string program = options_.python.empty() ? "python3" : options_.python;
  if (find_program(program) &&
      take(python_named_in(run_tool({.argv = {program, "--version"}, .timeout = 60}).output)))
    return;
  // The oldest is the likeliest to have a wheel of everything.
  constexpr int oldest_minor = 6, newest_minor = 30;
  for (int minor = oldest_minor; minor <= newest_minor; ++minor) {
    if (take(fmt::format("3.{}", minor))) return;
  }
  if (take(python_named_in(specifiers.substr(std::min(specifiers.find('3'), specifiers.size()))))) return;
  place_.fail(fmt::format("no Python from 3.6 on meets this lock's {}", cited(specifiers)));
}

bool LockReader::takes_group(const std::string& group, const std::set<std::string>& defaults) const {
  const std::string name = normalize_name(group);
  if (options_.without_groups.contains(name)) return false;
  return options_.all_groups || options_.groups.contains(name) ||
         (options_.default_groups && defaults.contains(name));
}

bool LockReader::takes_extra(const std::string& extra) const {
  return options_.all_extras || options_.extras.contains(normalize_name(extra));
}

bool LockReader::holds(const Field* marker) const {
  return marker == nullptr || marker_holds(*marker, target);
}

void LockReader::add_own_project() {
  const bool is_package = find_dotted(project_, "build-system") != nullptr &&
                          dotted_text(project_, "tool.poetry.package-mode") != "false" &&
                          dotted_text(project_, "tool.pdm.distribution") != "false" &&
                          dotted_text(project_, "tool.uv.package") != "false";
  if (!is_package) return;
  const Field at{.kind = Field::Kind::scalar, .place = place_};
  add({.name = at.with_text(local_project_name(place_.file->folder)), .path = ".", .editable = true});
}

// The index that most packages come from is the list's; any other serves only its own packages.
void LockReader::add_sources() {
  Sources& sources = builder_.list().sources;
  std::map<std::string, std::vector<const LockedPackage*>> by_index;
  for (LockedPackage& package : packages_) {
    if (!package.url.empty() || !package.path.empty()) continue;
    if (is_placeholder_url(package.index)) {
      builder_.list().notices = {fmt::format(
          "The lock's index is at {}, a name kept for examples, so packages come from your own index.",
          printable(host_of(package.index)))};
      package.index.clear();
    }
    by_index[package.index].push_back(&package);
  }
  if (by_index.empty()) return;
  const auto main =
      by_index.contains("")
          ? by_index.begin()
          : std::ranges::max_element(by_index, {}, [](const auto& item) { return item.second.size(); });
  bool has_index = false;
  for (const auto& [index, packages] : by_index) {
    const Field location = packages.front()->name.with_text(index);
    if (!index.empty() && !is_url_text(index) && holds_wheels(location.path())) {
      sources.find_links.push_back(location.path());
      continue;
    }
    has_index = true;
    if (index.empty()) continue;
    const std::string url = read_index_url(location);
    if (index == main->first) sources.index = url;
    for (const LockedPackage* package : packages) {
      if (index != main->first) sources.package_indexes[read_package_name(package->name)] = url;
    }
  }
  sources.no_index = !has_index;
}

void LockReader::finish() {
  builder_.list().from_lock = true;
  add_sources();
  for (const LockedPackage& package : packages_) {
    const std::string name = read_package_name(package.name);
    if (!package.path.empty()) {
      builder_.add_local({.name = name,
                          .version = package.version,
                          .source = package.name.with_text(package.path).path(),
                          .editable = package.editable},
                         package.name);
    } else if (!package.url.empty()) {
      builder_.list().loose_pip.push_back(
          parse_pip_requirement(package.name.with_text(name + " @ " + package.url)).text());
    } else {
      builder_.add_wheel(package.name, package.version, package.hashes);
    }
  }
}

bool is_placeholder_url(const std::string& url) {
  static const RE2 reserved(R"((?i)(^|\.)(example\.(com|net|org)|example|invalid)(:\d+)?$)");
  return is_url_text(url) && RE2::PartialMatch(host_of(url), reserved);
}

std::string git_requirement_url(const std::string& url, const std::string& revision,
                                const std::string& subdirectory) {
  return (url.starts_with("git+") ? "" : "git+") + url + (revision.empty() ? "" : "@" + revision) +
         (subdirectory.empty() ? "" : "#subdirectory=" + subdirectory);
}

std::string dotted_text(const Field& table, const std::string& path) {
  const Field* field = find_dotted(table, path);
  return field != nullptr ? field->text() : "";
}

void check_lock_version(const Field* version, int known, const std::string& format) {
  if (version == nullptr || parse_integer(split(version->text(), '.').front()).value_or(0) <= known) return;
  version->fail(
      fmt::format("this {} has format {}, and crashbisect reads up to {}; upgrade crashbisect, or give the "
                  "output of 'pip freeze'",
                  format, cited(version->scalar), known));
}

}  // namespace crashbisect::inline packaging

#include "packaging/requirement.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include "base/input/toml.h"
#include "base/input/values.h"
#include "base/text.h"
#include "base/url.h"
#include "packaging/version.h"

namespace crashbisect::inline packaging {
namespace {

std::string normal_extras(const std::string& listed, const Field& field) {
  if (trim(listed).empty()) return "";
  std::vector<std::string> names;
  for (const std::string& name : split(listed, ',')) {
    names.push_back(read_package_name(field.with_text(std::string(trim(name)))));
  }
  return "[" + join(names, ",") + "]";
}

void read_specifiers(const std::string& typed, const Field& field, PipRequirement& requirement) {
  static const RE2 form(R"(\s*(===|==|~=|!=|<=|>=|<|>)\s*([\w.!+-]*\w)(\.\*)?\s*)");
  std::vector<std::string> clauses;
  for (const std::string& clause : split(typed, ',')) {
    if (trim(clause).empty()) continue;
    std::string relation;
    std::string number;
    std::string wildcard;
    if (!RE2::FullMatch(clause, form, &relation, &number, &wildcard)) {
      field.fail(fmt::format("{0} isn't a requirement; write it like {1}==1.2.3 or {1}>=1.2,<2",
                             cited(field.scalar), requirement.name));
    }
    const auto version = Version::parse(number);
    const bool exact = relation.starts_with("==") && wildcard.empty();
    if (!version && relation != "===") {
      field.fail(fmt::format("{} isn't a version of {} (PEP 440)", cited(number), requirement.name));
    }
    clauses.push_back(relation + (version && relation != "===" ? version->text() : number) + wildcard);
    if (exact && version) requirement.version = version->text();
  }
  if (clauses.size() != 1) requirement.version.clear();
  requirement.specifiers = join(clauses, ",");
}

bool is_python_project(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "pyproject.toml", ignored) || fs::exists(folder / "setup.py", ignored);
}

// pip reads `-e .` from the current folder, so that is the second guess after the file's own.
std::string local_project_path(const Field& typed) {
  const std::string beside = typed.path();
  const std::string here = Field::of_flag("", typed.scalar).path();
  return !is_python_project(beside) && is_python_project(here) ? here : beside;
}

void read_location(std::string location, const Field& field, PipRequirement& requirement) {
  static const RE2 egg(R"(([#&])egg=([\w.-]*)(?:\[([^\]]*)\])?[^&]*&?)");
  static const RE2 trailing_extras(R"(\[([^\]]*)\]$)");
  static const RE2 archive(R"((?:^|/)([^/]+?)-(\d[^/-]*)(?:-[^/]+\.whl|\.tar\.gz|\.zip)$)");
  std::string name;
  std::string extras;
  if (RE2::PartialMatch(location, egg, nullptr, &name, &extras)) RE2::Replace(&location, egg, "\\1");
  while (location.ends_with('#') || location.ends_with('&')) location.pop_back();
  if (RE2::PartialMatch(location, trailing_extras, &extras)) RE2::Replace(&location, trailing_extras, "");
  if (requirement.extras.empty()) requirement.extras = normal_extras(extras, field);

  const bool url = is_url_text(location) || location.starts_with("file:");
  std::string file = url ? percent_decoded(location.substr(0, location.find_first_of("#?"))) : location;
  std::string archive_name;
  if (RE2::PartialMatch(file, archive, &archive_name, &requirement.version) && name.empty())
    name = archive_name;
  if (requirement.name.empty() && !name.empty()) requirement.name = read_package_name(field.with_text(name));
  if (url && !location.starts_with("file:")) {
    requirement.url = location;
    return;
  }
  static const RE2 file_scheme(R"(^file:(//(localhost)?)?)");
  RE2::Replace(&file, file_scheme, "");
  requirement.path = local_project_path(field.with_text(file));
}

}  // namespace

std::string PipRequirement::text() const {
  const std::string condition = marker.empty() ? "" : " ; " + marker;
  return name + extras + (url.empty() ? specifiers : " @ " + url) + condition;
}

PipRequirement parse_pip_requirement(const Field& field) {
  static const RE2 with_marker(R"((.*?)\s*;\s*([("']*\s*(?:[\w.]+\s|[\w.]+[<>=!~"']).*))");
  static const RE2 named(R"(([A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?)\s*(?:\[([^\]]*)\])?\s*(.*))");
  static const RE2 location(R"(^([.~/]|file:|[A-Za-z][\w+.-]*://|[\w.-]+/)|^[^@]*\.(whl|tar\.gz|zip)$)");
  PipRequirement requirement;
  const std::string whole(trim(field.text()));
  std::string text = whole;
  RE2::FullMatch(whole, with_marker, &text, &requirement.marker);
  if (RE2::PartialMatch(text, location) && !text.starts_with("~=")) {
    read_location(text, field, requirement);
    return requirement;
  }
  std::string extras;
  std::string rest;
  if (!RE2::FullMatch(text, named, &requirement.name, &extras, &rest)) {
    const bool fragment = !text.empty() && contains("<>=!~", text.substr(0, 1));
    field.fail(fmt::format("{} isn't a requirement; {}", cited(whole),
                           fragment ? "in a [...] list, put a requirement that has a comma in quotes"
                                    : "write it like numpy==1.26.4"));
  }
  requirement.name = normalize_name(requirement.name);
  requirement.extras = normal_extras(extras, field);
  if (rest.starts_with('@')) {
    read_location(std::string(trim(rest.substr(1))), field, requirement);
  } else {
    read_specifiers(rest.starts_with('(') && rest.ends_with(')') ? rest.substr(1, rest.size() - 2) : rest,
                    field, requirement);
  }
  return requirement;
}

std::string local_project_name(const fs::path& folder) {
  static const RE2 in_setup_cfg(R"((?m)^\[metadata\].*\n(?:(?:[^\[\n].*)?\n)*?name\s*=\s*["']?([\w.-]+))");
  static const RE2 in_setup_py(R"((?s)setup\(.*?\bname\s*=\s*["']([\w.-]+)["'])");
  const auto text_of = [&](const char* file) { return try_read_file(folder / file).value_or(""); };
  try {
    const Field project = parse_toml(named_input(text_of("pyproject.toml"), "pyproject.toml"));
    for (const char* key : {"project.name", "tool.poetry.name"}) {
      if (const Field* name = find_dotted(project, key)) return read_package_name(*name);
    }
  } catch (const UserError&) {
    // A broken file is left for the project's build to report.
  }
  std::string name = folder.filename().string();
  if (!RE2::PartialMatch(text_of("setup.cfg"), in_setup_cfg, &name))
    RE2::PartialMatch(text_of("setup.py"), in_setup_py, &name);
  return normalize_name(name);
}

std::string read_package_name(const Field& field) {
  static const RE2 form(R"(\w([\w.-]*\w)?)");
  if (RE2::FullMatch(field.text(), form)) return normalize_name(field.scalar);
  field.fail(
      fmt::format("{} isn't a package's name; give the name alone, without a version", cited(field.scalar)));
}

std::string read_python(const Field& field) {
  static const RE2 form(R"((?i)(?:c?python ?|v)?([23]\.\d+(?:\.\d+)?(?:(?:a|b|rc)\d+)?t?)(?:\.\*)?)");
  if (contains(field.text(), "/")) return field.existing_path();
  std::string version;
  if (RE2::FullMatch(field.scalar, form, &version)) return version;
  field.fail(fmt::format("{} isn't a Python; write a version such as 3.10, or an interpreter's path",
                         cited(field.scalar)));
}

}  // namespace crashbisect::inline packaging

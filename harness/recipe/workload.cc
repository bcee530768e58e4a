#include <fmt/core.h>

#include "base/input/values.h"
#include "base/text.h"
#include "recipe/keys.h"
#include "recipe/sections.h"

namespace crashbisect::recipe {
namespace {

void read_program(const Field& map, Workload& workload) {
  const Field* chosen = nullptr;
  for (const char* key : {"script", "code", "module", "command"}) {
    const Field* field = map.find(key);
    if (field && chosen) {
      field->key_place.fail(fmt::format("the workload has both '{}' and '{}'; keep one", chosen->key, key));
    }
    if (field) chosen = field;
  }
  if (!chosen) map.key_place.fail("the workload needs one of script, code, module or command");

  std::error_code ignored;
  if (chosen->key == "command") {
    workload.command = read_argv(*chosen);
    if (workload.command.empty() || workload.command[0].empty()) chosen->fail("'command' is empty");
  } else if (trim(chosen->text()).empty()) {
    chosen->fail(fmt::format("'{}' is empty", chosen->key));
  } else if (chosen->key == "code") {
    workload.code = chosen->scalar;
  } else if (chosen->key == "module") {
    for (const std::string& part : split(chosen->scalar, '.')) read_variable_name(chosen->with_text(part));
    workload.module = chosen->scalar;
  } else {
    workload.script = chosen->existing_path();
    if (fs::is_directory(workload.script, ignored))
      chosen->fail("'script' names a folder; name a Python file");
  }
}

bool stays_inside(const fs::path& name) {
  return !name.empty() && name.is_relative() && *name.begin() != ".." && name != ".";
}

fs::path tidy_name(const std::string& typed) {
  const fs::path name = fs::path(typed).lexically_normal();
  return name.has_filename() ? name : name.parent_path();
}

// A list keeps each path below the recipe as its name, and only the last part of any other. A map gives
// names.
std::map<std::string, std::string> read_trial_files(const Field& files) {
  const bool named = files.kind == Field::Kind::map;
  std::map<std::string, std::string> found;
  for (const Field& file : named ? files.entries() : files.items()) {
    const std::string path = file.existing_path();
    fs::path name = tidy_name(named ? file.key : file.scalar);
    if (!named && (!stays_inside(name) || file.scalar.starts_with('~'))) name = fs::path(path).filename();
    if (!stays_inside(name)) {
      (named ? file.key_place : file.place).fail("a file's name must stay inside the trial's folder");
    }
    if (found.emplace(name.string(), path).first->second == path) continue;
    file.fail(fmt::format("two files would be called {} in the trial's folder; write files: {{NAME: PATH}}",
                          cited(name.string())));
  }
  return found;
}

}  // namespace

Workload read_workload(const Field& map) {
  check_recipe_keys(map, "workload");
  Workload workload;
  read_program(map, workload);
  if (const Field* args = map.find("args")) workload.args = read_argv(*args);
  if (const Field* files = map.find("files")) workload.files = read_trial_files(*files);
  for (const Field& input : map.items_at("inputs")) workload.inputs.push_back(input.existing_path());
  if (const Field* cwd = map.find("cwd")) {
    workload.cwd = cwd->existing_path();
    std::error_code ignored;
    if (!fs::is_directory(workload.cwd, ignored)) cwd->fail("'cwd' names a file; name a folder");
  }
  if (const Field* setup = map.find("setup")) workload.setup = read_argv(*setup);
  if (const Field* reset = map.find("reset")) workload.reset = read_argv(*reset);
  if (const Field* timeout = map.find("timeout")) workload.timeout = read_seconds(*timeout);
  if (const Field* stall = map.find("stall")) workload.stall = read_seconds(*stall);
  if (const Field* survive = map.find("survive")) workload.survive = read_seconds(*survive);
  return workload;
}

}  // namespace crashbisect::recipe

#include "recipe/flags.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/input/values.h"
#include "base/text.h"
#include "packaging/lists/list_builder.h"
#include "packaging/requirement.h"
#include "packaging/version.h"
#include "recipe/keys.h"

namespace crashbisect::recipe {
namespace {

std::vector<Field> flag_fields(const std::string& flag, const std::vector<std::string>& values) {
  std::vector<Field> fields;
  for (const std::string& value : values) fields.push_back(Field::of_flag(flag, value));
  return fields;
}

// A command-line requirement with a version, extras or URL replaces the recipe's requirement for that
// package.
void override_requirements(EnvironmentSpec& spec, const PackageList& list) {
  const auto drop = [&](const std::string& name) {
    std::erase_if(spec.pip, [&](const std::string& own) { return requirement_name(own) == name; });
  };
  for (const LockEntry& entry : list.entries) drop(entry.name);
  for (const std::string& requirement : list.loose_pip) {
    if (requirement.find_first_of("<>=@") != std::string::npos) drop(requirement_name(requirement));
  }
  add_package_list(spec, list);
}

std::string read_environment_root(const Field& field) {
  fs::path root = field.existing_path();
  std::error_code ignored;
  if (!fs::is_directory(root, ignored) && root.parent_path().filename() == "bin") {
    root = root.parent_path().parent_path();
  }
  if (fs::is_directory(root / "bin", ignored)) return root.string();
  field.fail(
      fmt::format("{} isn't a virtual or conda environment: it has no bin folder", cited(root.string())));
}

void apply_environment_flags(const RecipeFlags& flags, EnvironmentSpec& spec) {
  for (const Field& file : flag_fields("-r", flags.requirement_files)) {
    override_requirements(spec, parse_package_list(read_input(file)));
  }
  override_requirements(spec, parse_requirement_lines(flag_fields("--with", flags.with)));
  if (!flags.env.empty()) spec.copy_of = read_environment_root(Field::of_flag("--env", flags.env));
  if (!flags.as_of.empty()) spec.as_of = read_day(Field::of_flag("--as-of", flags.as_of));
  if (!flags.index.empty()) {
    const Field index = Field::of_flag("--index", flags.index);
    if (flags.no_index) index.fail("--no-index rules out every index; leave one of the two out");
    spec.sources.index = read_index_url(index);
    spec.sources.no_index = false;
  }
  spec.sources.no_index |= flags.no_index;
  for (const Field& links : flag_fields("--find-links", flags.find_links)) {
    spec.sources.find_links.push_back(read_url_or_path(links));
  }
  for (const Field& name : flag_fields("--build-from-source", flags.build_from_source)) {
    spec.build_from_source.push_back(read_package_name(name));
  }
}

void apply_workload_flags(const RecipeFlags& flags, Workload& workload) {
  if (!flags.timeout.empty()) workload.timeout = read_seconds(Field::of_flag("--timeout", flags.timeout));
  if (!flags.stall.empty()) workload.stall = read_seconds(Field::of_flag("--stall", flags.stall));
  if (!flags.survive.empty()) workload.survive = read_seconds(Field::of_flag("--survive", flags.survive));
  if (!flags.reset.empty()) workload.reset = read_argv(Field::of_flag("--reset", flags.reset));
}

Expectation read_expect_flags(const std::vector<std::string>& typed) {
  const std::vector<std::string>& keys = recipe_keys().at("expect");
  Expectation expect;
  for (const Field& field : flag_fields("--expect", typed)) {
    auto [key, value] = read_assignment(field.scalar == "hang" ? field.with_text("hang=true") : field,
                                        "KEY=VALUE, such as signal=SIGSEGV");
    if (std::ranges::count(keys, key.scalar) == 0) {
      key.fail(fmt::format("unknown key {}{}; the keys are {}", cited(key.scalar),
                           did_you_mean(key.scalar, keys), join(keys, ", ")));
    }
    value.key = key.scalar;
    add_expectation(expect, value);
  }
  return expect;
}

}  // namespace

void apply_recipe_flags(const RecipeFlags& flags, RecipeDraft& draft) {
  Recipe& recipe = draft.recipe;
  apply_workload_flags(flags, recipe.workload);
  apply_environment_flags(flags, recipe.environment);
  apply_axis_flags(flags, draft);
  if (!flags.expect.empty()) recipe.expect = read_expect_flags(flags.expect);
  for (const Field& field : flag_fields("--follow", flags.follow)) {
    const auto [follower, leader] = read_assignment(field, "FOLLOWER=LEADER, such as jax=jaxlib");
    add_follower(recipe, follower, leader);
  }
  for (const Field& field : flag_fields("--repo", flags.repos)) {
    const auto [package, location] = read_assignment(field, "PACKAGE=PATH or PACKAGE=URL");
    const std::string found = read_repository_location(location);
    recipe.repos[read_package_name(package)].location =
        found.starts_with('/') ? location.existing_path() : found;
  }
  for (const Field& name : flag_fields("--pass-env", flags.pass_env)) {
    recipe.pass_env.push_back(read_variable_name(name));
  }
}

}  // namespace crashbisect::recipe

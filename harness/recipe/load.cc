#include "recipe/load.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/input/values.h"
#include "base/input/yaml.h"
#include "base/text.h"
#include "model/launch.h"
#include "recipe/axes.h"
#include "recipe/sections.h"
#include "recipe/shipped.h"

namespace crashbisect::recipe {
namespace {

Field locate_recipe(const std::string& typed, const std::string& cache) {
  const Field named = Field::of_flag(printable(typed), typed);
  const fs::path path = named.path();
  std::error_code ignored;
  if (path.extension() == ".py" || path.extension() == ".sh" || path.extension() == ".ipynb") {
    named.fail(fmt::format("this is a script, not a recipe; put its command after two dashes: -- {} {}",
                           path.extension() == ".sh" ? "bash" : "python", shell_quote(printable(typed))));
  }
  const bool folder = fs::is_directory(path, ignored);
  if (!folder && fs::exists(path, ignored)) return named;
  for (const char* name : {"recipe.yaml", "recipe.yml"}) {
    if (fs::exists(path / name, ignored)) return named.with_text((path / name).string());
  }
  if (const auto shipped = unpack_shipped("recipes/" + typed + "/recipe.yaml", cache)) {
    return named.with_text(*shipped);
  }
  if (folder) named.fail("this folder has no recipe.yaml");
  if (contains(typed, "/") || path.has_extension()) return named;
  named.fail(fmt::format("no such file, folder or shipped recipe{}; the shipped ones are {}",
                         did_you_mean(typed, shipped_recipe_names()), join(shipped_recipe_names(), ", ")));
}

// "train" for `python -u train.py`, "pytest" for `python -m pytest`.
std::string name_of_command(const std::vector<std::string>& command) {
  const bool under_uv =
      command.size() > 2 && command[0] == "uv" && command[1] == "run" && !command[2].starts_with('-');
  fs::path chosen = fs::path(command[under_uv ? 2 : 0]).filename();
  for (size_t at = 0; at < command.size() && command[at] != "-c"; ++at) {
    const bool module = at > 0 && command[at - 1] == "-m" && chosen.string().starts_with("python");
    if (!module && !command[at].ends_with(".py") && !command[at].ends_with(".sh") &&
        !command[at].ends_with(".ipynb"))
      continue;
    chosen = module ? fs::path(command[at]) : fs::path(command[at]).stem();
    break;
  }
  std::string name = chosen.string().substr(0, 60);
  std::ranges::replace_if(
      name, [](unsigned char c) { return !std::isalnum(c) && c != '_' && c != '.'; }, '-');
  return name.find_first_not_of("-.") == std::string::npos ? "command" : name;
}

RecipeDraft wrap_command(std::vector<std::string> command) {
  if (command[0].empty()) throw UserError("the command after -- is empty");
  if (command[0].ends_with(".ipynb")) command.insert(command.begin(), "python");
  RecipeDraft draft;
  draft.recipe.name = name_of_command(command);
  draft.recipe.workload = {.command = command, .cwd = fs::current_path().string(), .wrapped = true};
  return draft;
}

// The parameters that have a value wherever the recipe may run.
std::vector<std::string> settled_parameters(RecipeDraft& draft) {
  Recipe& recipe = draft.recipe;
  std::vector<std::string> names;
  for (const auto& mention : draft.mentions) {
    const AxisId& axis = mention.first;
    if (axis.kind() != AxisKind::param) continue;
    const auto has_it = [&](const Point& point) { return point.contains(axis); };
    if (has_it(recipe.good) || has_it(recipe.bad) || find_axis_spec(recipe, axis) ||
        (recipe.matrix.empty() && std::ranges::all_of(recipe.include, has_it))) {
      names.push_back(axis.subject());
    }
  }
  return names;
}

void check_placeholders(RecipeDraft& draft) {
  std::vector<std::string> known = settled_parameters(draft);
  known.insert(known.end(), {"trial_dir", "port"});
  const std::set<std::string> lookup(known.begin(), known.end());
  for (const Field& field : draft.templates) {
    for (const std::string& name : placeholders_in(field.scalar)) {
      // ${NAME} is meant for a shell that the command starts.
      if (lookup.contains(name) || contains(field.scalar, "${" + name + "}")) continue;
      if (name.starts_with("param."))
        field.fail(fmt::format("write {{{}}} for {}", AxisId(name).subject(), name));
      field.fail(
          fmt::format("{{{0}}} names no parameter{1}; add param.{0} to the matrix, or write {{{{{0}}}}} "
                      "for plain braces",
                      name, did_you_mean(name, known)));
    }
  }
}

// A flag with a misspelt parameter would change nothing, and the run would look like an answer.
void check_flag_parameters(const RecipeDraft& draft) {
  std::vector<AxisId> used;
  const auto note = [&](const std::string& text) {
    for (const std::string& name : placeholders_in(text)) used.emplace_back("param." + name);
  };
  for (const Field& field : draft.templates) note(field.scalar);
  for (const std::string& word : draft.recipe.workload.command) note(word);
  for (const auto& [axis, place] : draft.mentions) {
    if (place.line != 0 || axis.kind() != AxisKind::param || std::ranges::count(used, axis) > 0) continue;
    std::vector<std::string> names;
    for (const AxisId& other : used) {
      if (other.subject().size() > 2) names.push_back(other.subject());
    }
    const std::string near = did_you_mean(axis.subject(), names);
    if (!near.empty()) place.fail(fmt::format("the workload has no {{{}}}{}", axis.subject(), near));
  }
}

void check_axis_partners(RecipeDraft& draft) {
  Recipe& recipe = draft.recipe;
  for (const auto& [axis, place] : draft.mentions) {
    if (axis.kind() == AxisKind::commit && !recipe.repos.contains(axis.subject())) {
      place.fail(fmt::format("{0} needs a repository; name it under 'repos', or give --repo {1}=PATH", axis,
                             axis.subject()));
    }
    if (!recipe.follow.contains(axis.name())) continue;
    if (recipe.good.contains(axis) || recipe.bad.contains(axis) || find_axis_spec(recipe, axis)) {
      place.fail(fmt::format("{0} follows {1}, so it can't have versions of its own; vary {1} instead", axis,
                             recipe.follow[axis.name()]));
    }
  }
}

Recipe finish_recipe(RecipeDraft draft, const RecipeFlags& flags) {
  apply_recipe_flags(flags, draft);
  if (!draft.recipe.workload.wrapped) check_placeholders(draft);
  check_flag_parameters(draft);
  check_axis_partners(draft);
  return std::move(draft.recipe);
}

}  // namespace

Recipe load_recipe(const RecipeFlags& flags, const std::string& cache) {
  if (flags.recipe.empty() && flags.command.empty()) {
    throw UserError(
        "name a recipe, or put a command after two dashes: -- python repro.py. The shipped recipes are " +
        join(shipped_recipe_names(), ", "));
  }
  if (flags.recipe.empty()) return finish_recipe(wrap_command(flags.command), flags);
  if (!flags.command.empty()) {
    throw UserError(
        fmt::format("both the recipe {} and a command after -- are given; keep one", cited(flags.recipe)));
  }
  const Field root = parse_yaml(read_input(locate_recipe(flags.recipe, cache)));
  return finish_recipe(read_recipe_document(root, cache), flags);
}

std::string read_day_flag(const std::string& flag, const std::string& typed) {
  return read_day(Field::of_flag(flag, typed));
}

}  // namespace crashbisect::recipe

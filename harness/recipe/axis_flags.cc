#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/input/values.h"
#include "base/text.h"
#include "packaging/requirement.h"
#include "packaging/version.h"
#include "recipe/axes.h"
#include "recipe/flags.h"

namespace crashbisect::recipe {
namespace {

// "A,B" as a list; "\," is a comma within a value.
Field comma_list(const Field& value) {
  Field list{.kind = Field::Kind::list, .place = value.place, .key_place = value.place};
  std::string pending;
  for (const std::string& piece : split(value.scalar, ',')) {
    pending += piece;
    if (pending.ends_with('\\')) {
      pending.back() = ',';
    } else {
      list.children.push_back(value.with_text(std::string(trim(std::exchange(pending, {})))));
    }
  }
  if (!pending.empty()) value.fail("the value ends in a backslash, which belongs before a comma");
  return list;
}

bool is_older_release(const std::string& a, const std::string& b) {
  const auto first = Version::parse(a);
  const auto second = Version::parse(b);
  return first && (second ? *first < *second : b == latest_value);
}

bool axis_holds(const AxisSpec& axis, const std::string& value) {
  if (axis.values.empty() && axis.id.kind() == AxisKind::package) {
    return value != absent_value && !is_older_release(value, axis.from) && !is_older_release(axis.to, value);
  }
  return std::ranges::any_of(axis.values,
                             [&](const auto& own) { return same_axis_value(axis.id, own, value); });
}

// The recipe's ends and extra points must not bring back values that the user has just ruled out.
void replace_axis(Recipe& recipe, const AxisSpec& axis) {
  const AxisId& name = axis.id;
  if (AxisSpec* own = find_axis_spec(recipe, name)) {
    *own = axis;
  } else {
    recipe.matrix.push_back(axis);
  }
  std::erase_if(recipe.include, [&](const Point& point) {
    return point.contains(name) && !axis_holds(axis, point.at(name));
  });
  if (axis.values.size() == 1) {
    recipe.good.erase(name);
    recipe.bad.erase(name);
    return;
  }
  std::vector<std::string> ordered = axis.values.empty() ? std::vector{axis.from, axis.to} : axis.values;
  if (name.kind() == AxisKind::package) {
    ordered = {std::ranges::min(ordered, is_older_release), std::ranges::max(ordered, is_older_release)};
    const bool both = recipe.good.contains(name) && recipe.bad.contains(name);
    if (both && is_older_release(recipe.bad[name], recipe.good[name])) std::ranges::reverse(ordered);
  }
  if (recipe.good.contains(name) && !axis_holds(axis, recipe.good[name])) recipe.good[name] = ordered.front();
  if (recipe.bad.contains(name) && !axis_holds(axis, recipe.bad[name])) recipe.bad[name] = ordered.back();
}

void note_flag_axis(const AxisId& axis, const Field& value, RecipeDraft& draft) {
  draft.mentions.emplace(axis, value.place);
  if (axis.kind() == AxisKind::env) draft.templates.push_back(value);
  // Naming a follower's version overrides the recipe's `follow`.
  draft.recipe.follow.erase(axis.name());
}

Point read_end_flags(const std::string& flag, const std::vector<std::string>& typed, RecipeDraft& draft) {
  Point point;
  for (const std::string& text : typed) {
    const auto [name, value] = read_assignment(Field::of_flag(flag, text), "AXIS=VALUE");
    const AxisId axis = read_axis_name(name, draft.recipe);
    if (!point.emplace(axis, read_axis_value(axis, value)).second) {
      name.fail(fmt::format("{} is given twice; an end has one value for each axis", axis));
    }
    note_flag_axis(axis, value, draft);
  }
  return point;
}

// Whether the flags leave the recipe's ends alone and vary some other axis.
bool asks_another_question(Recipe& recipe, const Point& good, const Point& bad) {
  Point named = good;
  named.insert(bad.begin(), bad.end());
  bool varies = false;
  for (const auto& [axis, value] : named) {
    if (recipe.good.contains(axis) || recipe.bad.contains(axis)) return false;
    const AxisSpec* listed = find_axis_spec(recipe, axis);
    if (good.contains(axis) && bad.contains(axis)) {
      varies |= !same_axis_value(axis, good.at(axis), bad.at(axis));
    } else {
      varies |= axis.kind() == AxisKind::package || (listed && listed->values.size() != 1);
    }
  }
  return varies;
}

void replace_ends(Recipe& recipe, const Point& good, const Point& bad) {
  // The crash is known to happen at the recipe's bad end, so a search along another axis starts from there.
  if (asks_another_question(recipe, good, bad)) {
    for (const auto& [axis, value] : Point(recipe.bad)) {
      replace_axis(recipe, {.id = axis, .values = {value}, .origin = "the recipe's bad end"});
    }
  }
  for (const auto& [axis, value] : bad) {
    if (recipe.good.contains(axis) && recipe.bad.contains(axis)) {
      const std::string known_good = recipe.good[axis];
      const bool overtakes = axis.kind() == AxisKind::package && is_older_release(value, known_good) &&
                             is_older_release(known_good, recipe.bad[axis]);
      // A --bad at or before the recipe's good end means "find an earlier good end", not "search in reverse".
      if (overtakes || same_axis_value(axis, value, known_good)) recipe.good.erase(axis);
    }
    recipe.bad[axis] = value;
  }
  for (const auto& [axis, value] : good) recipe.good[axis] = value;
}

}  // namespace

void apply_axis_flags(const RecipeFlags& flags, RecipeDraft& draft) {
  Recipe& recipe = draft.recipe;
  std::set<AxisId> replaced;
  for (const std::string& text : flags.set) {
    const auto [name, values] = read_assignment(Field::of_flag("--set", text), "AXIS=V1,V2 or AXIS=A..B");
    const AxisSpec axis = read_axis(name, comma_list(values), recipe);
    if (!replaced.insert(axis.id).second) {
      name.fail(fmt::format("{0} is set twice; give its values at once, as in {0}=A,B", axis.id));
    }
    replace_axis(recipe, axis);
    note_flag_axis(axis.id, values, draft);
  }
  const Point good = read_end_flags("--good", flags.good, draft);
  const Point bad = read_end_flags("--bad", flags.bad, draft);
  if (!flags.python.empty()) {
    const Field python = Field::of_flag("--python", flags.python);
    if (replaced.contains("python") || good.contains("python") || bad.contains("python")) {
      python.fail("this fixes the Python that --set, --good or --bad varies; leave one of them out");
    }
    recipe.environment.python = read_python(python);
    if (draft.mentions.contains("python")) {
      replace_axis(recipe, {.id = "python", .values = {recipe.environment.python}, .origin = "--python"});
    }
  }
  replace_ends(recipe, good, bad);
}

}  // namespace crashbisect::recipe

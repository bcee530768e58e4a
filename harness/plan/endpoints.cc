#include "plan/endpoints.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "env/installed.h"

namespace crashbisect::plan {
namespace {

// Pythons before this one can't be given an environment.
constexpr const char* oldest_python = "3.6";

const AxisSpec* spec_named(const Recipe& recipe, const AxisId& axis) {
  const auto spec = std::ranges::find(recipe.matrix, axis, &AxisSpec::id);
  return spec == recipe.matrix.end() ? nullptr : &*spec;
}

bool spec_varies(const AxisSpec& spec) { return spec.values.size() != 1; }

// Without any end, the matrix's ranges of releases give them, or else its one varying axis does.
void take_ends_from_matrix(Recipe& recipe, AxisValues& values) {
  const auto varying = std::ranges::count_if(recipe.matrix, spec_varies);
  for (const AxisSpec& spec : recipe.matrix) {
    if (!spec_varies(spec) || (varying > 1 && !spec.id.shapes_environment())) continue;
    const std::vector<std::string> listed = values.expand(spec);
    recipe.good[spec.id] = listed.front();
    recipe.bad[spec.id] = listed.back();
  }
  if (recipe.bad.empty()) {
    throw UserError(
        "bisect needs to know where the crash is: add --bad PACKAGE=VERSION, and --good if you know one");
  }
}

// The bad value of an axis that only the good end names.
std::string implied_bad(const Recipe& recipe, const AxisId& axis, AxisValues& values) {
  if (const AxisSpec* spec = spec_named(recipe, axis)) {
    const std::vector<std::string> listed = values.expand(*spec);
    return listed.back() != recipe.good.at(axis) ? listed.back() : listed.front();
  }
  if (axis.kind() == AxisKind::env) return std::string(unset_value);
  if (axis.kind() == AxisKind::package) {
    const std::string& base = recipe.environment.copy_of;
    const Lock installed = base.empty() ? Lock{} : env::inspect_environment(base);
    return installed.find(axis.name()) != nullptr ? installed.find(axis.name())->version
                                                  : std::string(latest_value);
  }
  throw UserError(
      fmt::format("--good names {0}, so the bad end needs a value too: add --bad {0}=VALUE", axis));
}

// With no good end at all, a setting that the bad end names is compared with its ordinary value.
std::optional<std::string> ordinary_value(const Recipe& recipe, const AxisId& axis, const std::string& bad) {
  if (const AxisSpec* spec = spec_named(recipe, axis); spec != nullptr && !spec->values.empty()) {
    const auto other =
        std::ranges::find_if(spec->values, [&](const std::string& value) { return value != bad; });
    if (other != spec->values.end()) return *other;
  }
  return axis.kind() == AxisKind::env && bad != unset_value ? std::optional(std::string(unset_value))
                                                            : std::nullopt;
}

// Packages step back through their releases; Python does only if there is no package to.
bool steps_back(const Recipe& recipe, const AxisId& axis) {
  const auto is_package = [](const auto& entry) {
    return entry.first.kind() == AxisKind::package && entry.second != absent_value;
  };
  if (!recipe.good.empty()) return false;
  if (axis == "python")
    return Version::parse(recipe.bad.at(axis)) && std::ranges::none_of(recipe.bad, is_package);
  return is_package(*recipe.bad.find(axis));
}

std::vector<std::string> values_between_ends(Plan& plan, const AxisId& axis, AxisValues& values) {
  const std::string& bad = plan.bad.at(axis);
  const bool is_release = axis.kind() == AxisKind::package && bad != absent_value;
  if (!is_release) {
    const std::string good = plan.good.contains(axis) ? plan.good.at(axis) : oldest_python;
    const AxisSpec* spec = spec_named(plan.recipe, axis);
    const bool listed = spec != nullptr && std::ranges::count(spec->values, good) > 0 &&
                        std::ranges::count(spec->values, bad) > 0;
    return listed ? values.expand(*spec) : values.between(axis, good, bad);
  }
  const Releases& releases = values.releases(axis.name());
  const bool window = plan.settings.window && (!plan.good.contains(axis) || plan.good.at(axis) != bad);
  // A window whose good end is the newer one knows where it closes, and has yet to find where it opens.
  if (window && plan.good.contains(axis) && Version::parse(plan.good.at(axis)) > Version::parse(bad))
    plan.good.erase(axis);
  const std::string from = plan.good.contains(axis) ? plan.good.at(axis) : releases.oldest(bad);
  std::vector<std::string> line = values.between(axis, from, bad);
  if (window) {
    const std::vector<std::string> beyond = values.between(axis, bad, releases.newest(bad));
    line.insert(line.end(), beyond.begin() + 1, beyond.end());
  }
  return line;
}

void find_end_values(Plan& plan, AxisValues& values) {
  Recipe& recipe = plan.recipe;
  if (recipe.good.empty() && recipe.bad.empty()) take_ends_from_matrix(recipe, values);
  for (const auto& [axis, typed] : recipe.good) {
    plan.good[axis] = values.find(axis, typed, "the good end");
    if (!recipe.bad.contains(axis)) recipe.bad[axis] = implied_bad(recipe, axis, values);
  }
  const bool any_steps_back =
      std::ranges::any_of(recipe.bad, [&](const auto& entry) { return steps_back(recipe, entry.first); });
  for (const auto& [axis, typed] : recipe.bad) {
    const std::string bad = plan.bad[axis] = values.find(axis, typed, "the bad end");
    if (plan.good.contains(axis) || steps_back(recipe, axis)) continue;
    plan.good[axis] =
        recipe.good.empty() && !any_steps_back ? ordinary_value(recipe, axis, bad).value_or(bad) : bad;
  }
}

}  // namespace

void plan_ends(Plan& plan, AxisValues& values) {
  find_end_values(plan, values);
  const Recipe& recipe = plan.recipe;
  std::vector<AxisId> names;
  for (const AxisSpec& spec : recipe.matrix) names.push_back(spec.id);
  for (const auto& [axis, value] : plan.bad) {
    if (spec_named(recipe, axis) == nullptr) names.push_back(axis);
  }
  for (const AxisId& name : names) {
    if (plan.bad.contains(name)) {
      plan.axes.push_back({name, values_between_ends(plan, name, values)});
      continue;
    }
    // Held at its first value. A setting keeps its other values, for --amplify to try.
    const AxisSpec& spec = *spec_named(recipe, name);
    const std::string held =
        values.find(name, spec.values.empty() ? spec.from : spec.values.front(), spec.origin);
    plan.good[name] = plan.bad[name] = held;
    plan.axes.push_back({name, plan.settings.amplify && !name.shapes_environment() ? values.expand(spec)
                                                                                   : std::vector{held}});
  }
  if (plan.good == plan.bad) {
    throw UserError(fmt::format(
        "both ends are {}, so there is nothing to search; --good and --bad must differ", describe(plan.bad)));
  }
  if (plan.settings.commits && recipe.repos.empty()) {
    throw UserError("--commits needs a repository: add --repo PACKAGE=PATH, or repos: to the recipe");
  }
}

}  // namespace crashbisect::plan

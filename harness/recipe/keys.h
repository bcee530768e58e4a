// The keys that each part of a recipe may have. docs/recipe.schema.json lists the same ones.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/input/field.h"

namespace crashbisect::recipe {

inline constexpr int recipe_format = 1;

// Part ("recipe", "workload", "axis", ...) -> its keys.
const std::map<std::string, std::vector<std::string>>& recipe_keys();

// Refuses a key that the part doesn't have. Keys that begin with "x-" are the user's, to hold anchors.
void check_recipe_keys(const Field& map, const std::string& part);
// Refuses a `format` that this release doesn't read.
void check_recipe_format(const Field& format);

}  // namespace crashbisect::recipe

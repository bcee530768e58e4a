// What the command line changes in a recipe.
#pragma once

#include "recipe/load.h"
#include "recipe/sections.h"

namespace crashbisect::recipe {

// --set, --python, --good and --bad.
void apply_axis_flags(const RecipeFlags& flags, RecipeDraft& draft);
// All of them.
void apply_recipe_flags(const RecipeFlags& flags, RecipeDraft& draft);

}  // namespace crashbisect::recipe

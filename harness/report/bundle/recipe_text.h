#pragma once

#include <string>

#include "model/recipe.h"

namespace crashbisect::report {

// What `replay_recipe` made, as a recipe file that `crashbisect run` takes.
std::string recipe_text(const Recipe& recipe);

}  // namespace crashbisect::report

// Loads recipes from a scratch folder.
#pragma once

#include "../packaging/input_fixture.h"
#include "recipe/load.h"

namespace crashbisect::recipe {

// Three lines, so whatever a test adds begins on line 4.
inline const std::string recipe_head = "format: 1\nname: demo\nworkload: {code: pass}\n";

class InputTest : public ScratchFolderTest {
 protected:
  Recipe load(const std::string& yaml, RecipeFlags flags = {}) {
    write_file("r.yaml", yaml);
    flags.recipe = "r.yaml";
    return load_recipe(flags, at("cache"));
  }
  std::string refusal(const std::string& yaml, const RecipeFlags& flags = {}) {
    return refusal_of([&] { load(yaml, flags); });
  }
};

}  // namespace crashbisect::recipe

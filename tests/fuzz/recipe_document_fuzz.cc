// Any bytes are a recipe, or are refused with a UserError.
#include <cstdint>

#include "base/error.h"
#include "base/input/yaml.h"
#include "base/text.h"
#include "recipe/sections.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  using namespace crashbisect;
  static const TempDir scratch;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // A recipe may name files to read, and those must stay inside the scratch folder.
  const std::string text = replace_all(decode_text(bytes), "/", "_");
  try {
    const auto root = parse_yaml(decode_input(text, {"recipe.yaml", scratch.path()}));
    const Recipe recipe = crashbisect::recipe::read_recipe_document(root, scratch.path()).recipe;
    for (const AxisSpec& axis : recipe.matrix) {
      invariant(axis.values.empty() != axis.from.empty(), "an axis is a list or a range");
    }
  } catch (const UserError& error) {
    invariant(contains(error.what(), "recipe.yaml:"), "a mistake has its place");
  }
  return 0;
}

// Any bytes are a recipe, or are refused with a UserError.
#include <cstdint>

#include "base/error.h"
#include "base/input/yaml.h"
#include "base/text.h"
#include "recipe/sections.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, size_t size) {
  static const crashbisect::recipe::TempDir scratch;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  // A recipe may name files to read, and those must stay inside the scratch folder.
  const std::string text =
      crashbisect::recipe::replace_all(crashbisect::recipe::decode_text(bytes), "/", "_");
  try {
    const auto root = parse_yaml(crashbisect::recipe::decode_input(text, {"recipe.yaml", scratch.path()}));
    const crashbisect::recipe::Recipe recipe = read_recipe_document(root, scratch.path()).recipe;
    for (const crashbisect::recipe::AxisSpec& axis : recipe.matrix) {
      crashbisect::recipe::invariant(axis.values.empty() != axis.from.empty(),
                                     "an axis is a list or a range");
    }
  } catch (const crashbisect::recipe::UserError& error) {
    crashbisect::recipe::invariant(crashbisect::recipe::contains(error.what(), "recipe.yaml:"),
                                   "a mistake has its place");
  }
  return 0;
}

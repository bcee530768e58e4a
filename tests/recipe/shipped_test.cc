#include "recipe/shipped.h"

#include "base/input/yaml.h"
#include "fixture.h"
#include "recipe/keys.h"

namespace crashbisect::recipe {
namespace {

using Shipped = InputTest;

TEST_F(Shipped, RecipesAreValidAndNamedAfterTheirFolders) {
  ASSERT_THAT(shipped_recipe_names(), testing::Contains("checkpoint-save-loop"));
  for (const std::string& name : shipped_recipe_names()) {
    const Recipe recipe = load_recipe({.recipe = name}, at("cache"));
    EXPECT_EQ(recipe.name, name);
    EXPECT_NE(recipe.about, "") << name;
  }
}

TEST_F(Shipped, EnvironmentsServeAnyRecipeByName) {
  ASSERT_THAT(shipped_environment_names(), testing::Contains("checkpoint-save-loop"));
  for (const std::string& name : shipped_environment_names()) {
    const EnvironmentSpec spec = load(recipe_head + "environment: " + name).environment;
    EXPECT_FALSE(spec.pip.empty() && spec.conda.empty()) << name;
  }
}

TEST_F(Shipped, FilesAreRestoredInTheCache) {
  const std::string script = load_recipe({.recipe = "checkpoint-save-loop"}, at("cache")).workload.script;
  ASSERT_THAT(script, StartsWith(at("cache/recipes/")));
  const std::string original = read_file(script);
  write_file(script, "cut sh");
  load_recipe({.recipe = "checkpoint-save-loop"}, at("cache"));
  EXPECT_EQ(read_file(script), original);
}

TEST(RecipeSchema, HasTheKeysOfTheParser) {
  const Field schema = parse_yaml(read_input(Field::of_flag("", TESTS_DIR "/../docs/recipe.schema.json")));
  for (const auto& [part, keys] : recipe_keys()) {
    const Field* object = part == "recipe" ? &schema : schema.find("definitions")->find(part);
    ASSERT_NE(object, nullptr) << part;
    Texts described;
    for (const Field& property : object->find("properties")->entries()) described.push_back(property.key);
    EXPECT_THAT(described, testing::UnorderedElementsAreArray(keys)) << part;
  }
}

TEST(RecipeReference, NamesEveryKey) {
  const std::string page = read_file(TESTS_DIR "/../docs/recipes.md");
  for (const auto& [part, keys] : recipe_keys()) {
    for (const std::string& key : keys) EXPECT_TRUE(page.find("`" + key + "`") != std::string::npos) << key;
  }
}

}  // namespace
}  // namespace crashbisect::recipe

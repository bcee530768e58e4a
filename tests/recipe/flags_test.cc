#include "fixture.h"

namespace crashbisect::recipe {
namespace {

using Flags = InputTest;

const std::string bisecting_recipe = recipe_head +
                                     "matrix: {ts: 1.14..1.20, env.T: [8, 1]}\n"
                                     "include: [{ts: 1.2}, {ts: 1.17, env.T: 2}]\n"
                                     "bisect: {good: {ts: 1.14}, bad: {ts: 1.18}}\n";

class Ends : public InputTest {
 protected:
  std::string ends(const RecipeFlags& flags) {
    const Recipe recipe = load(bisecting_recipe, flags);
    return describe(recipe.good) + " -> " + describe(recipe.bad);
  }
};

TEST_F(Ends, AreReplacedAxisByAxis) {
  EXPECT_EQ(ends({.bad = {"TS==v1.19"}}), "ts=1.14 -> ts=1.19");
  EXPECT_EQ(ends({.good = {"ts=1.20"}}), "ts=1.20 -> ts=1.18");
  EXPECT_EQ(ends({.good = {"ts=1.15", "np=1"}, .bad = {"np=2"}}), "np=1 ts=1.15 -> np=2 ts=1.18");
}

TEST_F(Ends, OnAnotherAxisHoldTheRecipesAtItsBadEnd) {
  EXPECT_EQ(ends({.good = {"np=1"}, .bad = {"np=2"}}), "np=1 -> np=2");
  EXPECT_EQ(ends({.bad = {"np=2"}}), "as it is -> np=2");
  EXPECT_EQ(load(bisecting_recipe, {.bad = {"np=2"}}).matrix.at(0).values, Texts{"1.18"});
}

TEST_F(Ends, ThatAgreeOnlyFixAnAxis) {
  EXPECT_EQ(ends({.good = {"np=2"}, .bad = {"np=2.0"}}), "np=2 ts=1.14 -> np=2.0 ts=1.18");
}

TEST_F(Ends, LoseTheRecipesGoodOneWhenTheBadOneReachesIt) {
  EXPECT_EQ(ends({.bad = {"ts=1.14.0"}}), "as it is -> ts=1.14.0");
  EXPECT_EQ(ends({.bad = {"ts=1.10"}}), "as it is -> ts=1.10");
}

TEST_F(Ends, StayWithinWhatSetAllows) {
  EXPECT_EQ(ends({.set = {"ts=1.16..1.19"}}), "ts=1.16 -> ts=1.18");
  EXPECT_EQ(ends({.set = {"ts=1.17,1.15"}}), "ts=1.15 -> ts=1.17");
  EXPECT_EQ(ends({.set = {"ts=1.17"}}), "as it is -> as it is");
}

TEST_F(Flags, SetReplacesAnAxisInPlaceAndDropsPointsOutsideIt) {
  const Recipe recipe = load(bisecting_recipe, {.set = {"ts==1.16, 1.17", "env.GPUS=0,0\\,1,"}});
  ASSERT_EQ(recipe.matrix.size(), 3);
  EXPECT_EQ(recipe.matrix[0].values, (Texts{"1.16", "1.17"}));
  EXPECT_EQ(recipe.matrix[0].from, "");
  EXPECT_EQ(recipe.matrix[0].origin, "--set");
  EXPECT_EQ(recipe.matrix[2].values, (Texts{"0", "0,1", ""}));
  EXPECT_THAT(recipe.include, ElementsAre(Point{{"ts", "1.17"}, {"env.T", "2"}}));
}

TEST_F(Flags, PythonFixesThePythonAxis) {
  const Recipe recipe = load(recipe_head + "matrix: {python: 3.7..3.9}\nbisect: {bad: {python: 3.9}}\n",
                             {.python = "python3.10"});
  EXPECT_EQ(recipe.matrix.at(0).values, Texts{"3.10"});
  EXPECT_EQ(recipe.environment.python, "3.10");
  EXPECT_THAT(recipe.bad, IsEmpty());
}

TEST_F(Flags, OverrideTheRecipe) {
  const Recipe recipe = load(recipe_head +
                                 "environment: {pip: [numpy<2, scipy<1.11]}\nexpect: {signal: SIGABRT}\n"
                                 "follow: {a: b}\nrepos: {a: {path: gone, tag: 'r{version}'}}\n",
                             {.set = {"a=1"},
                              .with = {"NumPy==2.1", "scipy"},
                              .as_of = "2024-5-1",
                              .index = ".",
                              .timeout = "2m",
                              .reset = R"(rm -rf "out dir" a\ b '')",
                              .expect = {"message=a=b", "hang"},
                              .repos = {"A=."}});
  EXPECT_EQ(recipe.environment.pip, (Texts{"scipy<1.11", "numpy==2.1", "scipy"}));
  EXPECT_EQ(recipe.environment.as_of, "2024-05-01");
  EXPECT_THAT(recipe.environment.sources.index, AllOf(StartsWith("file:///"), HasSubstr("%20%C3%A9%20")));
  EXPECT_EQ(recipe.workload.timeout, 120);
  EXPECT_EQ(recipe.workload.reset, (Texts{"rm", "-rf", "out dir", "a b", ""}));
  EXPECT_THAT(recipe.expect.signals, IsEmpty());
  EXPECT_EQ(recipe.expect.messages, Texts{"a=b"});
  EXPECT_TRUE(recipe.expect.hang);
  EXPECT_THAT(recipe.follow, IsEmpty());
  EXPECT_EQ(recipe.repos.at("a").location, folder.string());
  EXPECT_EQ(recipe.repos.at("a").tag, "r{version}");
}

TEST_F(Flags, MayGiveTheParameterThatAPlaceholderNeeds) {
  const std::string yaml = "format: 1\nname: t\nworkload: {code: pass, args: ['{arrays}']}\n";
  EXPECT_THAT(refusal(yaml), HasSubstr("{arrays} names no parameter"));
  EXPECT_EQ(refusal(yaml, {.set = {"param.arrays=2"}}), "(accepted)");
  EXPECT_EQ(refusal(yaml + "matrix: {param.arrays: 1}", {.set = {"param.array=2"}}),
            "--set: the workload has no {array} (did you mean 'arrays'?)");
}

TEST_F(Flags, WrapACommandInItsFolder) {
  write_file("needs.txt", "a==1\n");
  write_file("venv/bin/python", "");
  const Recipe recipe = load_recipe({.command = {"python", "-u", "jobs/train.py", "{unknown}"},
                                     .with = {"b"},
                                     .requirement_files = {"needs.txt"},
                                     .env = "venv/bin/python"},
                                    at("cache"));
  EXPECT_EQ(recipe.name, "train");
  EXPECT_TRUE(recipe.workload.wrapped);
  EXPECT_EQ(recipe.workload.cwd, folder.string());
  EXPECT_EQ(recipe.workload.command.back(), "{unknown}");
  EXPECT_EQ(recipe.workload.timeout, 0);
  EXPECT_EQ(recipe.environment.pip, (Texts{"a==1", "b"}));
  EXPECT_EQ(recipe.environment.copy_of, at("venv"));
  EXPECT_EQ(load_recipe({.command = {"python3", "-m", "pytest"}}, "").name, "pytest");
  EXPECT_EQ(load_recipe({.command = {"./my job"}}, "").name, "my-job");
}

TEST_F(Flags, AddModulesToThoseThatTheRecipePreloads) {
  const Recipe recipe = load("format: 1\nname: a\nworkload: {code: pass, preload: numpy}\n",
                             {.preload = {"jax.numpy", "numpy"}});
  EXPECT_EQ(recipe.workload.preload, (Texts{"numpy", "jax.numpy"}));
}

TEST_F(Flags, AreNamedInTheirMistakes) {
  const std::vector<std::pair<RecipeFlags, std::string>> mistakes{
      {{.set = {"numpy"}}, "--set: 'numpy' isn't of the form AXIS=V1,V2"},
      {{.set = {"a=1", "A=2"}}, "--set: a is set twice"},
      {{.good = {"numpy>=1"}}, "--good: 'numpy>' isn't a package's name"},
      {{.good = {"a=1..2"}}, "--good: '1..2' isn't a version of a"},
      {{.bad = {"a=1", "a=2"}}, "--bad: a is given twice"},
      {{.bad = {"python=3.9"}, .python = "3.8"}, "--python: this fixes the Python"},
      {{.with = {"a=1"}}, "--with: 'a=1' isn't a requirement; write it like a==1.2.3"},
      {{.env = "."}, "--env: '" + folder.string() + "' isn't a virtual or conda environment"},
      {{.index = ".", .no_index = true}, "--index: --no-index rules out"},
      {{.find_links = {"nowhere"}}, "--find-links: '" + at("nowhere") + "' doesn't exist"},
      {{.preload = {"scikit-learn"}}, "--preload: 'scikit-learn' isn't a module"},
      {{.stall = "0"}, "--stall: '0' isn't a duration above zero"},
      {{.reset = "rm out/*"}, "--reset: '*' would need a shell"},
      {{.expect = {"singal=11"}}, "--expect: unknown key 'singal' (did you mean 'signal'?)"},
      {{.follow = {"python=a"}}, "--follow: only a package can follow"},
      {{.repos = {"a=nowhere"}}, "--repo: '" + at("nowhere") + "' doesn't exist"},
  };
  for (const auto& [flags, message] : mistakes) EXPECT_THAT(refusal(recipe_head, flags), StartsWith(message));
}

TEST_F(Flags, NameOneRecipeOrOneCommand) {
  const auto refused = [&](const RecipeFlags& flags) {
    return refusal_of([&] { load_recipe(flags, at("cache")); });
  };
  write_file("mine/recipe.yaml", recipe_head);
  EXPECT_EQ(load_recipe({.recipe = "mine/"}, at("cache")).name, "demo");
  EXPECT_THAT(refused({}), StartsWith("name a recipe"));
  EXPECT_THAT(refused({.recipe = "mine", .command = {"true"}}), StartsWith("both the recipe"));
  EXPECT_THAT(refused({.recipe = "."}), HasSubstr("no recipe.yaml"));
  EXPECT_THAT(refused({.recipe = "repro.py"}), HasSubstr("-- python repro.py"));
  EXPECT_THAT(refused({.recipe = "checkpoint-save"}), HasSubstr("(did you mean 'checkpoint-save-loop'?)"));
}

}  // namespace
}  // namespace crashbisect::recipe

#include "base/text.h"
#include "fixture.h"
#include "model/codec.h"

namespace crashbisect::recipe {
namespace {

using RecipeFile = InputTest;

const std::string full_recipe = R"(format: 1
name: full
about: Uses every key.
source: the tracker
stand_in: a TPU
workload:
  script: job.py
  args: [--arrays, "{arrays}", "{trial_dir}/out", "{port}"]
  files: [data/vocab.txt]
  inputs: [data]
  cwd: data
  setup: make 'all of it'
  reset: [rm, -rf, out]
  timeout: 1m
  stall: 20s
  survive: 10m
environment:
  python: 3.10
  as_of: 2022-05-01
  pip: [NumPy<2]
  conda: [cudatoolkit=11.2]
  channels: [conda-forge]
  index: http://127.0.0.1:1/simple
  extra_indexes: [http://127.0.0.1:2/simple]
  find_links: [data]
  no_index: true
  build_from_source: [Foo_Bar]
matrix:
  tensorstore: 0.1.14..0.1.20
  torch: {versions: [2.1+cu121, 2.2+cu121], index: "http://127.0.0.1:3/cu121", extras: [opt]}
  param.arrays: 64
  env.OMP_NUM_THREADS: [8, null]
include:
  - {tensorstore: 0.1.1, param.arrays: 2}
expect:
  signal: [segv, 6]
  message: double free
  frame: [Token.*]
  exception: ValueError
  hang: true
bisect:
  good: {tensorstore: 0.1.14}
  bad: {tensorstore: 0.1.18}
follow: {JAX: jaxlib}
repos:
  tensorstore: {url: "http://127.0.0.1:4/ts", tag: "v{version}", build: "python build.py {out}"}
  other: data
requires: {gpus: 2}
pass_env: [HF_HOME]
)";

class FullRecipe : public InputTest {
 protected:
  FullRecipe() {
    write_file("job.py", "");
    write_file("data/vocab.txt", "");
  }
};

TEST_F(FullRecipe, GivesTheWorkload) {
  const Workload workload = load(full_recipe).workload;
  EXPECT_EQ(workload.script, at("job.py"));
  EXPECT_THAT(workload.args, ElementsAre("--arrays", "{arrays}", "{trial_dir}/out", "{port}"));
  EXPECT_EQ(workload.files, (std::map<std::string, std::string>{{"data/vocab.txt", at("data/vocab.txt")}}));
  EXPECT_EQ(workload.inputs, Texts{at("data")});
  EXPECT_EQ(workload.cwd, at("data"));
  EXPECT_EQ(workload.setup, (Texts{"make", "all of it"}));
  EXPECT_EQ(workload.reset, (Texts{"rm", "-rf", "out"}));
  EXPECT_EQ(std::tuple(workload.timeout, workload.stall, workload.survive), std::tuple(60., 20., 600.));
  EXPECT_FALSE(workload.wrapped);
}

TEST_F(FullRecipe, GivesTheEnvironment) {
  const EnvironmentSpec spec = load(full_recipe).environment;
  EXPECT_EQ(spec.python, "3.10");
  EXPECT_EQ(spec.as_of, "2022-05-01");
  EXPECT_EQ(spec.pip, Texts{"numpy<2"});
  EXPECT_EQ(spec.conda, Texts{"cudatoolkit=11.2"});
  EXPECT_EQ(spec.build_from_source, Texts{"foo-bar"});
  EXPECT_EQ(spec.sources.channels, Texts{"conda-forge"});
  EXPECT_EQ(spec.sources.index, "http://127.0.0.1:1/simple");
  EXPECT_EQ(spec.sources.extra_indexes, Texts{"http://127.0.0.1:2/simple"});
  EXPECT_EQ(spec.sources.package_indexes,
            (std::map<std::string, std::string>{{"torch", "http://127.0.0.1:3/cu121"}}));
  EXPECT_EQ(spec.sources.find_links, Texts{at("data")});
  EXPECT_TRUE(spec.sources.no_index);
}

TEST_F(FullRecipe, GivesTheAxesAndTheTarget) {
  const Recipe recipe = load(full_recipe);
  ASSERT_EQ(recipe.matrix.size(), 4);
  EXPECT_EQ(recipe.matrix[0].from + " " + recipe.matrix[0].to, "0.1.14 0.1.20");
  EXPECT_EQ(recipe.matrix[0].origin, "r.yaml:29:3");
  EXPECT_EQ(recipe.matrix[1].values, (Texts{"2.1+cu121", "2.2+cu121"}));
  EXPECT_EQ(recipe.matrix[3].values, (Texts{"8", "unset"}));
  EXPECT_EQ(recipe.extras, (std::map<std::string, std::string>{{"torch", "opt"}}));
  EXPECT_THAT(recipe.include, ElementsAre(Point{{"tensorstore", "0.1.1"}, {"param.arrays", "2"}}));
  EXPECT_EQ(recipe.good, (Point{{"tensorstore", "0.1.14"}}));
  EXPECT_EQ(recipe.bad, (Point{{"tensorstore", "0.1.18"}}));
  EXPECT_EQ(recipe.expect.signals, (Texts{"SIGSEGV", "SIGABRT"}));
  EXPECT_EQ(recipe.expect.messages, Texts{"double free"});
  EXPECT_EQ(recipe.expect.frames, Texts{"Token.*"});
  EXPECT_EQ(recipe.expect.exceptions, Texts{"ValueError"});
  EXPECT_TRUE(recipe.expect.hang);
  EXPECT_EQ(recipe.follow, (std::map<std::string, std::string>{{"jax", "jaxlib"}}));
  EXPECT_EQ(recipe.repos.at("tensorstore").build, (Texts{"python", "build.py", "{out}"}));
  EXPECT_EQ(recipe.repos.at("other").location, at("data"));
  EXPECT_EQ(recipe.required_gpus, 2);
  EXPECT_EQ(recipe.pass_env, Texts{"HF_HOME"});
  EXPECT_EQ(recipe.stand_in, "a TPU");
}

TEST_F(FullRecipe, IsTheSameHoweverItWasSavedOrSpelt) {
  const std::string clean = encode(load(full_recipe));
  const std::string crlf = replace_all(full_recipe, "\n", "\r\n");
  for (const std::string& variant :
       {crlf, "\xEF\xBB\xBF" + full_recipe, as_utf16(crlf), replace_all(full_recipe, "\n", "  # note\n"),
        full_recipe + "...\n", full_recipe + "---\n", replace_all(full_recipe, "3.10", "'3.10'"),
        replace_all(full_recipe, "0.1.14", "v0.1.14"),
        replace_all(full_recipe, "tensorstore", "TensorStore")}) {
    EXPECT_EQ(encode(load(variant)), clean) << variant;
  }
}

TEST_F(RecipeFile, ExpandsAnchorsAndMergeKeys) {
  const Recipe recipe = load(recipe_head +
                             "x-old: &old {a: 1.0, b: 2.0}\n"
                             "bisect:\n  good: *old\n  bad: {b: 3.0, <<: [*old, {c: 4.0, a: 9}]}\n");
  EXPECT_EQ(recipe.good, (Point{{"a", "1.0"}, {"b", "2.0"}}));
  EXPECT_EQ(recipe.bad, (Point{{"a", "1.0"}, {"b", "3.0"}, {"c", "4.0"}}));
}

TEST_F(RecipeFile, MayComeWithTheFencesOfAMarkdownPage) {
  EXPECT_EQ(load("```yaml\n" + recipe_head + "```\n").name, "demo");
}

TEST_F(RecipeFile, KeepsTabsInsideCode) {
  EXPECT_EQ(load("format: 1\nname: t\nworkload:\n  code: |\n    if 1:\n    \tpass\n").workload.code,
            "if 1:\n\tpass\n");
}

TEST_F(RecipeFile, ExpandsCountedRangesAndLeavesOtherDotsAlone) {
  const auto values = [&](const std::string& axis) {
    return load(recipe_head + "matrix:\n  " + axis).matrix.at(0).values;
  };
  EXPECT_EQ(values("python: 3.8..3.11"), (Texts{"3.8", "3.9", "3.10", "3.11"}));
  EXPECT_EQ(values("python: [3.1, 3.10]"), (Texts{"3.1", "3.10"}));
  EXPECT_EQ(values("param.n: [3..1, 8]"), (Texts{"3", "2", "1", "8"}));
  EXPECT_EQ(values("gpus: 1..2"), (Texts{"1", "2"}));
  EXPECT_EQ(values("env.DATA: ../data"), Texts{"../data"});
  EXPECT_EQ(values("env.A:"), Texts{"unset"});
  EXPECT_EQ(values("env.A: ['', 007, yes]"), (Texts{"", "007", "yes"}));
  EXPECT_EQ(values("limit.memlock: [64K, Unlimited]"), (Texts{"64K", "unlimited"}));
  EXPECT_EQ(values("a: [1.2, v1.2.0, 1.2+cuda11, absent, latest]"),
            (Texts{"1.2", "1.2+cuda11", "absent", "latest"}));
}

TEST_F(RecipeFile, TakesExtrasFromAnAxisName) {
  const Recipe recipe = load(recipe_head + "matrix:\n  JAX[tpu, cuda12]: 0.4.1..\n  zope.interface: 5\n");
  EXPECT_EQ(recipe.extras, (std::map<std::string, std::string>{{"jax", "cuda12,tpu"}}));
  EXPECT_EQ(recipe.matrix.at(0).to, "latest");
  EXPECT_EQ(recipe.matrix.at(1).id, "zope-interface");
}

TEST_F(RecipeFile, ReadsPathsFromTheFileThatNamesThem) {
  write_file("envs/old.yaml", "format: 1\nlock: locks/old.lock\nrequirements: base.txt\n");
  write_file("envs/base.txt", "scipy>=1\n-f locks\n");
  write_file("envs/locks/old.lock",
             "NumPy==1.22.4 \\\n    --hash=sha256:AA \\\n    --hash=sha256:bb\n    # via x\n");
  const EnvironmentSpec spec = load(recipe_head + "environment: envs/old.yaml\n").environment;
  EXPECT_EQ(spec.pip, Texts{"scipy>=1"});
  EXPECT_EQ(spec.sources.find_links, Texts{at("envs/locks")});
  ASSERT_EQ(spelled(spec.locked), Texts{"numpy==1.22.4"});
  EXPECT_EQ(spec.locked[0].hashes, (Texts{"sha256:aa", "sha256:bb"}));
}

TEST_F(RecipeFile, TakesACondaFileAsItsEnvironment) {
  write_file("environment.yml", "name: x\ndependencies: [python=3.9, numpy]\n");
  const EnvironmentSpec spec = load(recipe_head + "environment: environment.yml\n").environment;
  EXPECT_EQ(spec.python, "3.9");
  EXPECT_EQ(spec.conda, Texts{"numpy"});
}

TEST_F(RecipeFile, LeavesEscapedBracesAndShellVariablesAlone) {
  EXPECT_EQ(refusal("format: 1\nname: t\nworkload: {command: [sh, -c, 'echo ${HOME} {{x}} {}']}\n"),
            "(accepted)");
}

TEST_F(RecipeFile, NamesThePlaceCauseAndMendOfEachMistake) {
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"matrx: {}", "4:1: unknown key 'matrx' (did you mean 'matrix'?)"},
      {"timeout: 5", "4:1: unknown key 'timeout'; it belongs under 'workload'"},
      {"name: again", "4:1: duplicate key 'name': line 2 has it too"},
      {"matrix:\n\ta: 1", "5:1: this line is indented with a tab"},
      {"matrix:\n  a: 1\n  \tb: 1", "6:3: this line is indented with a tab"},
      {"matrix:\n\xC2\xA0 a: 1", "5:1: this line is indented with a no-break space"},
      {"about:\xC2\xA0this", "4:1: a no-break space follows this key"},
      {"---\nname: b", "5:1: a second YAML document"},
      {"about: a: b", "4:9: this isn't valid YAML: illegal map value; check the indentation"},
      {"about: !important thing", "4:8: YAML reads '!important' as a tag"},
      {"x-a: &a [*a]", "4:10: this alias stands inside its own anchor"},
      {"matrix: [a]", "4:9: 'matrix' takes 'KEY: VALUE' entries"},
      {"matrix: {Foo_Bar: 1, foo-bar: 2}", "4:22: duplicate axis"},
      {"matrix: {params.n: 1}", "4:10: unknown axis 'params.n' (did you mean 'param.n'?)"},
      {"matrix: {param.port: 1}", "4:10: each trial gets its own {port}"},
      {"matrix: {limit.stak: 1}", "4:10: unknown limit 'stak' (did you mean 'stack'?)"},
      {"matrix: {limit.stack: big}", "4:23: 'big' isn't a limit for stack"},
      {"matrix: {limit.nofile: -1}", "4:24: '-1' isn't a limit for nofile"},
      {"matrix: {gpus: two}", "4:16: 'two' isn't a count"},
      {"matrix: {a: []}", "4:13: the axis 'a' has no values"},
      {"matrix:\n  a:\n  b: 1", "5:3: 'a' lacks a value"},
      {"matrix: {a: lastest}", "4:13: 'lastest' isn't a version of a (did you mean 'latest'?)"},
      {"matrix: {a: 2..1}", "4:13: the range runs backwards; write 1..2"},
      {"matrix: {a: 1...2}", "4:13: '1...2' isn't a range"},
      {"matrix: {a: [1, 2..3]}", "4:17: a range of releases or commits stands alone"},
      {"matrix: {a: {index: x}}", "4:13: this map needs 'versions'"},
      {"matrix: {param.lr: 0.1..0.5}", "4:20: can't count through '0.1..0.5'"},
      {"matrix: {user: root..nobody}", "4:16: can't count through"},
      {"matrix: {python: 2.7..3.9}", "4:18: can't count through"},
      {"matrix: {python: three}", "4:18: 'three' isn't a Python"},
      {"matrix: {commit.a: v1..v2}", "4:10: commit.a needs a repository"},
      {"matrix: {param.size: 1, env.A: '{sise}'}", "4:32: {sise} names no parameter (did you mean 'size'?)"},
      {"matrix: {param.n: 1, env.A: '{param.n}'}", "4:29: write {n} for param.n"},
      {"matrix: {a: 1}\nfollow: {a: b}", "4:10: a follows b, so it can't have versions of its own"},
      {"follow: {a: b, b: a}", "4:19: b would follow itself"},
      {"expect: {signal: SIGSEVG}", "4:18: unknown signal 'SIGSEVG' (did you mean 'SIGSEGV'?)"},
      {"expect: {signal: 139}", "4:18: 139 is an exit code, not a signal (did you mean 'SIGSEGV'?)"},
      {"expect: {message: 'free('}", "4:19: 'free(' isn't a regular expression"},
      {"expect: {hang: maybe}", "4:16: 'maybe' is neither true nor false"},
      {"environment: {as_of: 2023-02-29}", "4:22: '2023-02-29' isn't a day"},
      {"environment: {as_of: 01/02/2024}", "4:22: '01/02/2024' isn't a day"},
      {"environment: {pip: [a>=1,<2]}", "4:26: '<2' isn't a requirement; in a [...] list"},
      {"environment: {index: example}", "4:22: 'example' is neither a folder nor a URL"},
      {"environment: checkpoint-save-lop",
       "4:14: 'checkpoint-save-lop' is neither a file beside the recipe nor a "
       "shipped environment (did you mean 'checkpoint-save-loop'?)"},
      {"repos: {a: {tag: v1}}", "4:9: the repository needs a 'url' or a 'path'"},
      {"repos: {a: {path: ., tag: v1}}", "4:27: a tag pattern needs {version}"},
      {"pass_env: [A=1]", "4:12: 'A=1' isn't a name"},
  };
  for (const auto& [lines, message] : mistakes) {
    EXPECT_THAT(refusal(recipe_head + lines + "\n"), StartsWith("r.yaml:" + message));
  }
}

TEST_F(RecipeFile, NamesEachMistakeOfAWorkload) {
  write_file("job.py", "");
  write_file("sub/job.py", "");
  const std::vector<std::pair<std::string, std::string>> mistakes{
      {"{args: [a]}", "3:1: the workload needs one of"},
      {"{code: a, module: b}", "3:21: the workload has both 'code' and 'module'"},
      {"{script: jbo.py}", "doesn't exist (did you mean 'job.py'?)"},
      {"{code: a, timeout: soon}", "3:30: 'soon' isn't a duration"},
      {"{code: a, args: [{n}]}", "3:28: YAML reads this as a map; if you mean the placeholder '{n}'"},
      {"{code: a, reset: 'rm a && rm b'}", "3:28: '&' would need a shell"},
      {"{code: a, reset: \"rm 'a\"}", "3:28: the quote ' is never closed"},
      {"{code: a, files: {../x: job.py}}", "3:29: a file's name must stay inside"},
      {"{code: a, files: [job.py, '" + at("sub/job.py") + "']}", "two files would be called 'job.py'"},
  };
  for (const auto& [workload, message] : mistakes) {
    EXPECT_THAT(refusal("format: 1\nname: t\nworkload: " + workload + "\n"), HasSubstr(message));
  }
}

TEST_F(RecipeFile, RefusesANewerFormatBeforeItsUnknownKeys) {
  EXPECT_THAT(refusal("novel: 1\nformat: 2\n"), StartsWith("r.yaml:2:9: format 2 is newer than format 1"));
  EXPECT_THAT(refusal("name: a\n"), HasSubstr("the recipe lacks 'format'"));
  EXPECT_THAT(refusal("# nothing\n"), StartsWith("r.yaml: this file is empty"));
}

TEST_F(RecipeFile, RefusesWhatPassesAStatedLimit) {
  std::string laughs = recipe_head + "x-0: &n0 [a, a, a, a, a, a, a, a, a]\n";
  for (int level = 1; level < 12; ++level) {
    laughs += "x-" + std::to_string(level) + ": &n" + std::to_string(level) + " [" +
              join(Texts(9, "*n" + std::to_string(level - 1)), ", ") + "]\n";
  }
  EXPECT_THAT(refusal(laughs), HasSubstr("with its aliases expanded: the limit is 100000 values"));
  EXPECT_THAT(refusal(recipe_head + "x-a: " + std::string(5000, '[')), HasSubstr("the limit is 32 levels"));
  EXPECT_THAT(refusal(recipe_head + std::string(600'000, '#')), HasSubstr("too large: the limit is 512"));
  EXPECT_THAT(refusal(recipe_head + "matrix: {param.n: 1..99999999999}"),
              HasSubstr("the limit is 10000 values"));
  EXPECT_THAT(refusal_of([&] { load_recipe({.recipe = "/dev/zero"}, at("cache")); }), HasSubstr("too large"));
  EXPECT_THAT(refusal(recipe_head + "matrix: {param.n: [1..9999, 1..9]}"),
              HasSubstr("the limit is 10000 values"));
  std::string axes = recipe_head + "matrix:\n";
  for (int nth = 0; nth <= 1000; ++nth) axes += "  env.A" + std::to_string(nth) + ": 1\n";
  EXPECT_THAT(refusal(axes), HasSubstr("too many axes: the limit is 1000"));
  EXPECT_THAT(refusal(","), HasSubstr("stray comma"));
}

TEST_F(RecipeFile, NeverEchoesTerminalControls) {
  EXPECT_THAT(refusal(recipe_head + "\"\\e[2Jkey\": 1\n"),
              AllOf(HasSubstr("unknown key"), testing::Not(HasSubstr("\x1b"))));
}

}  // namespace
}  // namespace crashbisect::recipe

#include "crash/init/draft.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/input/yaml.h"
#include "crash/init/script.h"
#include "samples.h"

namespace crashbisect::crash {
namespace {

class Drafting : public testing::Test {
 protected:
  fs::path script(const std::string& source, const std::string& name = "repro.py") {
    write_file(folder_.path() / name, source);
    return folder_.path() / name;
  }
  std::string python_for(const std::string& specifiers, const std::string& default_python) {
    const fs::path path = script("# /// script\n# requires-python = \"" + specifiers + "\"\n# ///\n");
    const std::string recipe = draft_for_python_script(path, {.default_python = default_python});
    return split(recipe.substr(recipe.find("\n  python: ")), '"').at(1);
  }
  void expect_refusal(const std::string& source, const std::string& message) {
    EXPECT_THAT([&] { draft_for_python_script(script(source), {}); },
                testing::ThrowsMessage<UserError>(testing::HasSubstr(message)));
  }

  TempDir folder_;
};

TEST_F(Drafting, RequirementsAreGuessedFromRealImportsOnly) {
  const ScriptNeeds needs = read_script_needs(
      script("\"\"\"Usage:\nimport prose\n\"\"\"\nfrom __future__ import annotations\nimport os, numpy as "
             "np, \\\n  scipy.linalg\n"
             "from sklearn.svm import SVC  # import comment\nfrom . import sibling\nprint('import text'); "
             "import yaml\n"
             "try:\n    import cupy\nexcept ImportError:\n    pass\ndef f():\n    import Foo_Bar\n"));
  EXPECT_THAT(needs.requirements,
              testing::ElementsAre("foo-bar", "numpy", "pyyaml", "scikit-learn", "scipy"));
  EXPECT_THAT(needs.optional, testing::ElementsAre("cupy"));
}

TEST_F(Drafting, LocalModulesComeAlongWithTheirImports) {
  script("import h5py\nimport tools\n", "helper.py");
  script("import helper, pandas\n", "tools/io.py");
  script("1,2\n", "datasets/train.csv");
  const ScriptNeeds needs = read_script_needs(script("import helper, datasets\n"));
  EXPECT_THAT(needs.requirements, testing::ElementsAre("datasets", "h5py", "pandas"));
  EXPECT_THAT(needs.local_modules,
              testing::ElementsAre(folder_.path() / "helper.py", folder_.path() / "tools"));
}

TEST_F(Drafting, InlineMetadataReplacesTheGuess) {
  const ScriptNeeds needs =
      read_script_needs(script("# /// script\r\n# dependencies = [\r\n#   'numpy<2',  # why\r\n#   "
                               "\"jax[cpu]; os_name == 'posix'\",\r\n# ]\r\n#\r\n"
                               "# [tool.uv]\r\n# exclude-newer = \"2023-10-16T00:00:00Z\"\r\n# sources = "
                               "{}\r\n# ///\r\nimport pandas\r\n"));
  EXPECT_THAT(needs.requirements, testing::ElementsAre("numpy<2", "jax[cpu]; os_name == 'posix'"));
  EXPECT_EQ(needs.as_of, "2023-10-16");
  EXPECT_THAT(needs.unread_settings, testing::ElementsAre("tool.uv.sources"));
}

TEST_F(Drafting, ThePythonIsTheDefaultOneIfThatWillDo) {
  EXPECT_EQ(python_for(">=3.8", "3.10.4"), "3.10");
  EXPECT_EQ(python_for(">=3.12", "3.10.4"), "3.12");
  EXPECT_EQ(python_for(">=3.7,<3.10", ""), "3.9");
  EXPECT_EQ(python_for("==3.11.4", "3.11.7"), "3.11.4");
}

TEST_F(Drafting, WrongMetadataIsRefusedAtItsLine) {
  expect_refusal("\n# /// script\n# dependencies = [numpy]\n# ///\n",
                 "repro.py:3: the script's metadata isn't valid TOML");
  expect_refusal("# /// script\n# dependencies = \"numpy\"\n# ///\n", "repro.py:2: 'dependencies' is a list");
  expect_refusal("# /// script\n# dependencies = []\nimport os\n", "never ends");
  expect_refusal("# /// script\n# ///\n\n# /// script\n# ///\n", "two blocks");
  expect_refusal("# /// script\n# requires-python = \"<3\"\n# ///\n", "no Python");
}

TEST(Drafts, AFilesKindShowsInItsNameOrItsBeginning) {
  EXPECT_EQ(draft_source_of("a.py", ""), DraftSource::python_script);
  EXPECT_EQ(draft_source_of("train", "#!/usr/bin/env python3\n"), DraftSource::python_script);
  EXPECT_EQ(draft_source_of("repro.txt", "# why\n\nimport numpy\n"), DraftSource::python_script);
  EXPECT_EQ(draft_source_of("job", "#!/bin/bash\n"), DraftSource::shell_script);
  EXPECT_EQ(draft_source_of("out", sample_log("chained-error")), DraftSource::log);
}

TEST(Drafts, ALogGivesVersionsAndWhatToExpect) {
  const std::string check = draft_for_log(read_log(sample_log("failed-check")), "a.log", {});
  for (const char* line : {"  python: \"3.10\"\n", "    - \"jaxlib==0.3.15\"\n", "\n  signal: SIGABRT\n",
                           R"y(  message: "Check failed: rank == tiles\\.size\\(\\)")y"}) {
    EXPECT_THAT(check, testing::HasSubstr(line));
  }
  EXPECT_THAT(draft_for_log(read_log(sample_log("heap-abort")), "a.log", {}),
              testing::Not(testing::HasSubstr("\nexpect:")));
}

TEST(Drafts, QuotedTextStaysOneScalar) {
  const std::string text = "a: \"b\"\n#\\\x1b\xC2\x85\xE2\x80\xA8";
  EXPECT_EQ(quoted_for_yaml(text), R"("a: \"b\"\n#\\\x1b\x85\u2028")");
  EXPECT_EQ(parse_yaml(named_input(quoted_for_yaml(text), "a.yaml")).text(), text);
}

}  // namespace
}  // namespace crashbisect::crash

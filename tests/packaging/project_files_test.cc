#include "base/text.h"
#include "input_fixture.h"
#include "packaging/lists/list_builder.h"
#include "packaging/marker.h"

namespace crashbisect::inline packaging {
namespace {

class ProjectFiles : public ScratchFolderTest {
 protected:
  static Texts pinned(const std::string& content, ListOptions options = {}) {
    if (options.python.empty()) options.python = "3.11";
    write_file("lock", content);
    Texts texts = spelled(read_package_list("lock", options).entries);
    std::ranges::sort(texts);
    return texts;
  }
};

TEST(Markers, AreEvaluatedForLinuxAndOnePython) {
  const MarkerTarget target{.python = "3.10", .extras = {"gpu"}, .groups = {"dev"}};
  const auto holds = [&](const std::string& text) {
    return marker_holds(Field::of_flag("marker", text), target);
  };
  for (const char* text :
       {"", "python_version > '3.9'", "python_full_version == '3.10.*'", "'linux' in sys_platform",
        "extra == 'GPU'", "'dev' in dependency_groups", "'3.9' < python_version", "sys_platform != 'win32'",
        "os_name == 'posix' or os_name == 'nt' and extra == 'x'"})
    EXPECT_TRUE(holds(text)) << text;
  for (const char* text : {"python_full_version >= '3.11'", "sys_platform == \"darwin\"",
                           "'gpu' not in extras", "(os_name == 'posix' or os_name == 'nt') and extra == 'x'"})
    EXPECT_FALSE(holds(text)) << text;
  for (const std::string& text : Texts{"python_version", "colour == 'red'", "(os_name == 'a'",
                                       "os_name == 'a' b", std::string(9000, '(')})
    EXPECT_THROW(holds(text), UserError) << text;
}

const std::string uv_lock = R"(version = 1
requires-python = ">=3.9"
[[package]]
name = "app"
version = "0.1"
source = { editable = "." }
dependencies = [
    { name = "core", version = "1.0", source = { registry = "http://127.0.0.1:1/main" }, marker = "python_full_version < '3.10'" },
    { name = "core", version = "2.0", source = { registry = "http://127.0.0.1:1/main" }, extra = ["fast"], marker = "python_full_version >= '3.10'" },
    { name = "console", marker = "sys_platform == 'win32'" },
]
[package.optional-dependencies]
plots = [{ name = "charts" }]
[package.dev-dependencies]
dev = [{ name = "tester" }]
docs = [{ name = "charts" }]
[[package]]
name = "charts"
version = "3.0"
source = { git = "http://127.0.0.1:1/charts?subdirectory=py&branch=main#abc123" }
[[package]]
name = "console"
version = "1.0"
source = { registry = "http://127.0.0.1:1/main" }
[[package]]
name = "core"
version = "1.0"
source = { registry = "http://127.0.0.1:1/main" }
[[package]]
name = "core"
version = "2.0"
source = { registry = "http://127.0.0.1:1/main" }
wheels = [{ url = "http://127.0.0.1:1/core-2.0-py3-none-any.whl", hash = "sha256:aa" }]
[package.optional-dependencies]
fast = [{ name = "kernels" }]
[[package]]
name = "kernels"
version = "1.0+cpu"
source = { registry = "http://127.0.0.1:1/cpu" }
[[package]]
name = "tester"
version = "8.0"
source = { registry = "http://127.0.0.1:1/main" }
)";

TEST_F(ProjectFiles, AUvLockGivesWhatItsProjectReaches) {
  const std::string app = "app==0.1 -e " + folder.string();
  EXPECT_EQ(pinned(uv_lock), (Texts{app, "core==2.0", "kernels==1.0+cpu", "tester==8.0"}));
  EXPECT_EQ(pinned(uv_lock, {.python = "3.9", .without_groups = {"dev"}}), (Texts{app, "core==1.0"}));
  const PackageList all = read_package_list("lock", {.python = "3.11", .extras = {"plots"}});
  EXPECT_EQ(all.loose_pip, Texts{"charts @ git+http://127.0.0.1:1/charts@abc123#subdirectory=py"});
  EXPECT_EQ(all.sources.index, "http://127.0.0.1:1/main");
  EXPECT_THAT(all.sources.package_indexes, ElementsAre(testing::Pair("kernels", "http://127.0.0.1:1/cpu")));
}

TEST_F(ProjectFiles, AFolderGivesItsLockWithItsOwnPythonAndDefaultGroups) {
  write_file("app/uv.lock", uv_lock);
  write_file("app/requirements.txt", "other==1");
  write_file("app/.python-version", "3.9\n");
  write_file("app/pyproject.toml", "[tool.uv]\ndefault-groups = ['docs']\n");
  const PackageList project = read_package_list("app");
  EXPECT_EQ(project.python, "3.9");
  EXPECT_EQ(spelled(project.entries), (Texts{"app==0.1 -e " + at("app"), "core==1.0"}));
  EXPECT_EQ(project.loose_pip.size(), 1U);
  make_folders("empty");
  EXPECT_THAT(refusal_of([] { read_package_list("empty"); }), HasSubstr("none of uv.lock"));
}

TEST_F(ProjectFiles, ALockIsReadAsPeopleSaveIt) {
  for (const std::string& saved :
       {as_utf16(uv_lock), replace_all(uv_lock, "\n", "\r\n"), "```toml\n" + uv_lock + "```\n"})
    EXPECT_EQ(pinned(saved), pinned(uv_lock));
}

TEST_F(ProjectFiles, ALockThatCannotBeRightIsRefused) {
  EXPECT_THAT(list_refusal(replace_all(uv_lock, "version = 1\n", "version = 2\n")),
              HasSubstr("uv.lock has format '2'"));
  EXPECT_THAT(list_refusal(uv_lock.substr(0, uv_lock.rfind("[[package]]"))),
              HasSubstr("no entry for 'tester'"));
  EXPECT_THAT(refusal_of([] { pinned(uv_lock, {.python = "3.8"}); }),
              HasSubstr("is for Python >=3.9, not 3.8"));
  EXPECT_THAT(list_refusal(uv_lock + std::string(max_input_bytes, ' ')), HasSubstr("too large"));
}

TEST_F(ProjectFiles, AnIndexAtAnExampleHostIsPassedOver) {
  const PackageList redacted = list(replace_all(uv_lock, "127.0.0.1:1", "index.example.com"));
  EXPECT_EQ(redacted.sources.index, "");
  EXPECT_FALSE(redacted.sources.no_index);
  EXPECT_THAT(redacted.notices, ElementsAre(HasSubstr("index.example.com")));
}

TEST_F(ProjectFiles, PylockHasMarkersAndDefaultGroups) {
  EXPECT_EQ(pinned(R"(lock-version = "1.0"
default-groups = ["main"]
dependency-groups = ["docs"]
[[packages]]
name = "core"
version = "2.0"
marker = "'main' in dependency_groups"
[[packages]]
name = "charts"
version = "3.0"
marker = "'docs' in dependency_groups"
)"),
            Texts{"core==2.0"});
}

TEST_F(ProjectFiles, PoetryInstallsItsProjectAndAllButOptionalGroups) {
  write_file("pyproject.toml",
             "[build-system]\n[tool.poetry]\nname = 'app'\n[tool.poetry.group.docs]\noptional = true\n");
  const auto package = [](const std::string& name, const std::string& more) {
    return "[[package]]\nname = '" + name + "'\nversion = '1.0'\npython-versions = '*'\n" + more + "\n";
  };
  const std::string app = "app== -e " + folder.string();
  EXPECT_EQ(
      pinned(
          package("core", "groups = ['main']") + package("charts", "groups = ['docs']") +
          package(
              "console",
              "groups = ['main', 'dev']\nmarkers = {main = 'os_name == \"nt\"', dev = 'os_name == \"nt\"'}") +
          package("fast", "groups = ['main']\nmarkers = 'extra == \"fast\"'") +
          package("tester", "groups = ['dev']") +
          "[metadata]\nlock-version = '2.1'\npython-versions = '^3.9'\n"),
      (Texts{app, "core==1.0", "tester==1.0"}));
  EXPECT_EQ(
      pinned(package("core",
                     "[package.dependencies]\nconsole = {version = '*', markers = 'os_name == \"nt\"'}") +
             package("console", "") + package("fast", "optional = true")),
      (Texts{app, "core==1.0"}));
}

TEST_F(ProjectFiles, PdmListsAPackageAgainForItsExtras) {
  EXPECT_EQ(pinned(R"([metadata]
lock_version = "4.5.0"
[[package]]
name = "core"
version = "2.0"
[[package]]
name = "core"
version = "2.0"
extras = ["fast"]
[[package]]
name = "console"
version = "1.0"
marker = "sys_platform == 'win32'"
)"),
            Texts{"core==2.0"});
}

TEST_F(ProjectFiles, PipenvHasItsPythonAndSources) {
  const PackageList locked = list(R"({"_meta": {"pipfile-spec": 6, "requires": {"python_version": "3.8"},
    "sources": [{"name": "main \ud83d\ude80", "url": "http://127.0.0.1:1/main"}]},
    "default": {"core": {"version": "==2.0"}, "new": {"version": "==1.0", "markers": "python_version >= '3.9'"}},
    "develop": {"core": {"version": "==2.0"}, "tester": {"version": "==8.0"}}})");
  EXPECT_EQ(locked.python, "3.8");
  EXPECT_EQ(spelled(locked.entries), (Texts{"core==2.0", "tester==8.0"}));
  EXPECT_EQ(locked.sources.index, "http://127.0.0.1:1/main");
}

TEST_F(ProjectFiles, PixiGivesThisPlatformsDefaultEnvironment) {
  const std::string packages = R"(
      - conda: https://conda.example.com/mine/noarch/python-3.12.1-h0_0.conda
      - conda: https://conda.example.com/mine/noarch/my-core-2.0-py_1.conda
      - pypi: http://127.0.0.1:1/f/charts-3.0-py3-none-any.whl
)";
  const PackageList locked = list(
      "version: 6  # of the format\nenvironments:\n  default:\n    packages:\n      linux-64:" + packages +
      "      linux-aarch64:" + packages +
      "      win-64:\n      - conda: http://127.0.0.1:1/mine/win-64/console-1-0.conda\npackages: []\n");
  EXPECT_EQ(locked.python, "3.12.1");
  EXPECT_EQ(spelled(locked.entries), (Texts{"my-core==2.0 conda py_1 mine", "charts==3.0"}));
  EXPECT_EQ(locked.sources.channels, Texts{"mine"});
}

TEST_F(ProjectFiles, APyprojectGivesItsRequirements) {
  const PackageList project = list(
      "[project]\nname = 'app'\ndependencies = ['core>=2']\n[dependency-groups]\ndev = ['tester']\ndocs = "
      "['charts']\n");
  EXPECT_EQ(project.loose_pip, (Texts{"core>=2", "tester"}));
  EXPECT_THAT(list_refusal("[project]\ndependencies = ['core']\n[tool.uv.sources]\ncore = {path = 'c'}\n"),
              HasSubstr("run 'uv lock'"));
}

TEST_F(ProjectFiles, DumpsGiveTheirPackagesAndNothingElse) {
  const PackageList torch = list(
      "PyTorch version: 2.1.0+cu118\nCMake version: version 3.26.4\nPython version: 3.10.12 (main) [GCC 11]\n"
      "[pip3] numpy==1.24.4\n[pip3] torch==2.1.0+cu118\n[conda] numpy 1.24.4 pypi_0 pypi\n[conda] mkl "
      "2023.1.0 h213fc3f_46343\n");
  EXPECT_EQ(spelled(torch.entries), (Texts{"numpy==1.24.4", "torch==2.1.0+cu118"}));
  EXPECT_EQ(torch.python, "3.10.12");
  EXPECT_THAT(torch.notices, ElementsAre(HasSubstr("collect_env"), HasSubstr(": mkl.")));
  const PackageList pandas = list(
      "<details>\nINSTALLED VERSIONS\n------------------\npython : 3.9.7.final.0\npython-bits : "
      "64\nOS-release : 5.4\n\n"
      "pandas : 1.5.0\ndateutil : 2.8.2\nlxml.etree : 4.9.1\nscipy : None\n</details>\nrows : 5\n");
  EXPECT_EQ(spelled(pandas.entries), (Texts{"pandas==1.5.0", "python-dateutil==2.8.2", "lxml==4.9.1"}));
  EXPECT_EQ(pandas.python, "3.9.7");
  EXPECT_EQ(
      spelled(list("jax:    0.4.30\njaxlib: 0.4.29\nnumpy:  2.0.0\npython: 3.12.4 (main)\nprocess_count: 1\n")
                  .entries),
      (Texts{"jax==0.4.30", "jaxlib==0.4.29", "numpy==2.0.0"}));
}

TEST_F(ProjectFiles, AFreezeFromCondaKeepsTheVersionsThatItHas) {
  const PackageList freeze = list(
      "core @ file:///croot/core_17/work/dist/core-2.0-cp39-cp39-linux_x86_64.whl#sha256=00\n"
      "six @ file:///croot/six_16/work\nconda @ file:///croot/conda_1/work\n");
  EXPECT_EQ(spelled(freeze.entries), Texts{"core==2.0"});
  EXPECT_EQ(freeze.loose_pip, Texts{"six"});
  EXPECT_THAT(freeze.notices, ElementsAre(HasSubstr(": conda."), HasSubstr(": six.")));
}

TEST_F(ProjectFiles, ADistributionsOwnPackagesAreLeftOut) {
  const PackageList freeze =
      list("core==2.0\ndbus-python==1.2.18\npython-debian===0.1.43ubuntu1\nufw==0.36\n");
  EXPECT_EQ(spelled(freeze.entries), Texts{"core==2.0"});
  EXPECT_THAT(freeze.notices, ElementsAre(HasSubstr(": dbus-python, python-debian, ufw.")));
  EXPECT_EQ(list("pycairo==1.26.0\n").entries.size(), 1U);
}

TEST_F(ProjectFiles, OtherFormatsAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> formats{
      {"version: 1\nmetadata:\n  content_hash: {}\npackage:\n- name: a\n  manager: conda\n  dependencies: "
       "{}\n",
       "conda-lock"},
      {"{\"name\": \"a\", \"lockfileVersion\": 3}", "package-lock.json"},
      {"[[package]]\nname = \"a\"\nsource = \"registry+x\"\n", "Cargo.lock"},
      {"[packages]\nnumpy = \"*\"\n", "a Pipfile,"},
      {"[project]\nchannels = [\"c\"]\n[dependencies]\n", "pixi.toml"},
      {"from setuptools import setup\n", "setup.py"},
      {"pandas==2.2.2\n├── numpy [required: >=1.23, installed: 2.0.0]\n", "dependency tree"},
      {"numpy  2.0.0 Fundamental package for arrays\nsix  1.16.0 Helpers\n", "poetry show"},
      {"System:\n    python: 3.11\n\nPython dependencies:\n      sklearn: 1.5\n", "scikit-learn"},
      {"{\"a\": 1}", "JSON of an unknown kind"}};
  for (const auto& [content, name] : formats) EXPECT_THAT(list_refusal(content), HasSubstr(name)) << content;
}

}  // namespace
}  // namespace crashbisect::inline packaging

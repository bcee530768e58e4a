#include "packaging/requirement.h"

#include <gmock/gmock.h>

#include "input_fixture.h"

namespace crashbisect::inline packaging {
namespace {

TEST(RequirementText, IsSplitAndPutTogetherAgain) {
  EXPECT_EQ(split_requirement("Foo_Bar [a, b] (>= 1, <2); os_name == 'posix'")->text(),
            "foo-bar[a,b]>=1,<2 ; os_name == 'posix'");
  EXPECT_EQ(split_requirement("a@file:///a.whl")->url, "file:///a.whl");
  EXPECT_EQ(split_requirement("a == v1.2")->exact_version(), "1.2");
  EXPECT_EQ(split_requirement("a==1.*")->exact_version(), "");
  EXPECT_FALSE(split_requirement("-e ."));
}

TEST(RequirementText, EndsAtAMarkerButNotAtASemicolonInItsUrl) {
  EXPECT_EQ(split_requirement("a @ https://files.test/a;1.whl")->url, "https://files.test/a;1.whl");
  for (const std::string marker :
       {"os_name=='posix'", "'x86-64' in platform_machine", "( (extra == \"a\") )"}) {
    EXPECT_EQ(split_requirement("a>1;" + marker)->marker, marker);
    EXPECT_EQ(parse_pip_requirement(Field::of_flag("--with", "a>1;" + marker)).marker, marker);
  }
}

TEST(RequirementText, CannotHoldASecondLine) {
  for (const char* text :
       {"a==1\n--no-index", "a[b\n--no-index]", "a @ file:///a\n-e .", "a @ file:///a -e .", "a 1", "a @"}) {
    EXPECT_FALSE(split_requirement(text)) << text;
  }
}

using LocalProject = ScratchFolderTest;

TEST_F(LocalProject, IsNamedByItsOwnFilesOrElseByItsFolder) {
  write_file("a/pyproject.toml", "project = { 'name' = 'In_Line' }\n");
  write_file("b/pyproject.toml", "[tool.poetry]\nreadme = \"\"\"\nname = 'no'\n\"\"\"\nname = 'poem'\n");
  write_file("c/pyproject.toml", "[project\n");
  write_file("c/setup.cfg", "[metadata]\nname = from.cfg\n");
  write_file("d/setup.py", "setup(version='1', name='from_py')\n");
  write_file("E_e/pyproject.toml", "project = 3\n");
  EXPECT_EQ(local_project_name("a"), "in-line");
  EXPECT_EQ(local_project_name("b"), "poem");
  EXPECT_EQ(local_project_name("c"), "from-cfg");
  EXPECT_EQ(local_project_name("d"), "from-py");
  EXPECT_EQ(local_project_name("E_e"), "e-e");
}

}  // namespace
}  // namespace crashbisect::inline packaging

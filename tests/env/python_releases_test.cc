#include "env/python_releases.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace crashbisect::env {
namespace {

TEST(PythonReleases, SourcesAreMergedAndTheirGapsCannotBeInstalled) {
  std::vector<std::string> marks;
  for (const Release& release : merge_python_releases({{"3.11.3", false, false},
                                                       {"3.11.0rc1"},
                                                       {"3.11.3"},
                                                       {"3.11.1"},
                                                       {"3.10.0"},
                                                       {"3.5.2"},
                                                       {"odd"}})) {
    marks.push_back(release.version + (release.installable ? "" : "-"));
  }
  EXPECT_THAT(marks, testing::ElementsAre("3.10.0", "3.11.0rc1", "3.11.0-", "3.11.1", "3.11.2-", "3.11.3"));
}

TEST(PythonReleases, AFreeThreadedPythonIsAskedOfCondaByItsBuild) {
  EXPECT_EQ(python_match_spec("3.9"), "python=3.9");
  EXPECT_EQ(python_match_spec("3.13t"), "python=3.13.*=*_cp3*t");
  EXPECT_EQ(python_match_spec("3.13.1t"), "python=3.13.1=*_cp3*t");
}

}  // namespace
}  // namespace crashbisect::env

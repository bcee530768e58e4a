#include "trial/worker/skipped_tests.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "trials.h"

namespace crashbisect::trial {
namespace {

TEST(SkippedTests, AreFoundByTheirDecoratorOrBody) {
  const TempDir folder;
  write_file(folder.path() / "t/test_a.py", R"(pytest.importorskip("x")
@pytest.mark.skipif(
    True, reason="old")
def test_marked(): pass
class TestB:
    def test_inside(
        self,
    ):
        if old:
            pytest.skip("old")
def fixture():
    pytest.skip("old")
)");
  const auto at = [&](const std::string& place) {
    return skipped_tests_in("SKIPPED [1] t/test_a.py" + place + ": old\n1 passed, 1 skipped in 0.01s\n",
                            folder.path());
  };
  EXPECT_THAT(at(":2"), ElementsAre("test_a.py::test_marked"));
  EXPECT_THAT(at(":10"), ElementsAre("test_a.py::test_inside"));
  for (const char* place : {"", ":1", ":12", ":99"})
    EXPECT_THAT(at(place), ElementsAre("test_a.py::")) << place;
}

TEST(SkippedTests, SayWhenNoTestRan) {
  EXPECT_THAT(skipped_tests_in("=== 2 skipped, 1 warning in 0.01s ===\n", "/"), ElementsAre("::"));
  EXPECT_THAT(skipped_tests_in("3 batches skipped in 2 seconds\n", "/"), IsEmpty());
}

TEST(SkippedTests, AreAskedForBeforeTheUsersOwnOptions) {
  Launch request{.argv = {"python", "-m", "pytest"}, .variables = {{"PYTEST_ADDOPTS", "-x"}}};
  ask_for_skipped_tests(request);
  EXPECT_EQ(request.variables["PYTEST_ADDOPTS"], "-rfEs -x");
}

}  // namespace
}  // namespace crashbisect::trial

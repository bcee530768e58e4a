#include "packaging/wheel_name.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace crashbisect::inline packaging {
namespace {

TEST(WheelTags, FitByInterpreterAbiAndGlibc) {
  const auto fits = [](const std::string& tags, const std::string& python = "3.9",
                       const std::string& abi = "cp39") {
    return wheel_fits(parse_wheel_name("a-1-" + tags + ".whl").value(),
                      {*Version::parse(python), abi, "x86_64", 31});
  };
  for (const char* tags :
       {"py2.py3-none-any", "cp39-cp39-manylinux1_x86_64", "cp37-abi3-manylinux_2_31_x86_64",
        "2-cp39-none-linux_x86_64", "py3-none-musllinux_1_1_x86_64.manylinux2014_x86_64"}) {
    EXPECT_TRUE(fits(tags)) << tags;
  }
  for (const char* tags :
       {"py2-none-any", "py310-none-any", "cp38-cp38-linux_x86_64", "cp310-abi3-linux_x86_64",
        "cp39-cp39-manylinux_2_34_x86_64", "cp39-cp39-manylinux2014_aarch64", "pp39-pypy39_pp73-linux_x86_64",
        "cp39-cp39-macosx_10_9_x86_64", "cp39-cp39-musllinux_1_1_x86_64"}) {
    EXPECT_FALSE(fits(tags)) << tags;
  }
  EXPECT_FALSE(fits("cp37-abi3-linux_x86_64", "3.13", "cp313t"));
  EXPECT_EQ(wheel_target("3.7").abi, "cp37m");
  EXPECT_EQ(wheel_target("3.13t").abi, "cp313t");
  EXPECT_THROW(wheel_target("2.7"), UserError);
}

}  // namespace
}  // namespace crashbisect::inline packaging

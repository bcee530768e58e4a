#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "crash/triage/advice.h"
#include "samples.h"

namespace crashbisect::crash {
namespace {

std::string versions_in(const std::string& text) {
  std::vector<std::string> versions;
  for (const auto& [name, version] : read_log(text).versions) versions.push_back(name + "=" + version);
  return join(versions, " ");
}

TEST(Versions, AreReadFromSentences) {
  EXPECT_EQ(
      versions_in(
          "It began on Python 3.12.1 with foldkit 2.0.3, while tilecut (1.4.0) and meshy v0.9.1 stayed.\n"),
      "foldkit=2.0.3 meshy=0.9.1 python=3.12.1 tilecut=1.4.0");
  EXPECT_EQ(versions_in("We upgraded pyarrow from 14.0.1 to 15.0.2.\n"), "pyarrow=15.0.2");
}

TEST(Versions, AWordBeforeANumberIsNoPackageWithoutAnotherSign) {
  EXPECT_EQ(
      versions_in(
          "It broke in version 2.0.3, on Ubuntu 22.04.4 with driver 535.161.8, after reading 1.2.3 twice.\n"
          "Listening on host 127.0.0.1, with timeout 2.5\nOpenJDK Runtime Environment (17.0.10+7)\n"),
      "");
  const std::string prose = "Then foldkit 2.0.3 came out.\n";
  EXPECT_EQ(versions_in(prose), "");
  EXPECT_EQ(versions_in(prose + "in /env/site-packages/foldkit/io.py\n"), "foldkit=2.0.3");
}

TEST(Versions, AreReadFromEnvironmentDumps) {
  EXPECT_EQ(
      versions_in(
          "python     : 3.10.4.final.0\nOS-release : 6.1.0-21-amd64\ndateutil   : 2.8.2\nCython     : None\n"
          "[pip3] foldkit==2.3.1+cu121\n[conda] mkl      2023.1.0     h213fc3f\n"),
      "foldkit=2.3.1+cu121 mkl=2023.1.0 python=3.10.4 python-dateutil=2.8.2");
}

TEST(Versions, TheBisectCommandNamesOnlyAPackageThatTheLogPointsTo) {
  const auto commands = [](const std::string& log) {
    std::string all;
    for (const NextStep& step : next_steps(read_log(log), "-")) all += step.command + "\n";
    return all;
  };
  const std::string two = "jaxlib==0.4.30\nnumpy==2.0.0\n",
                    banner = "*** SIGSEGV received at time=1 on cpu 3 ***\n";
  EXPECT_THAT(commands(two + banner + "PC: @ 0x7f20  96  xla::Compile()\n"),
              testing::HasSubstr("--bad jaxlib=0.4.30 "));
  EXPECT_THAT(commands("numpy==2.0.0\n" + banner), testing::HasSubstr("--bad numpy=2.0.0 "));
  EXPECT_THAT(commands(two + banner),
              testing::AllOf(testing::HasSubstr("diagnose"), testing::Not(testing::HasSubstr("--bad"))));
}

}  // namespace
}  // namespace crashbisect::crash

#include "cli/output_file.h"

#include <gmock/gmock.h>

#include <cstdlib>
#include <fstream>

#include "base/error.h"

namespace crashbisect::cli {
namespace {

class OutputFile : public testing::Test {
 protected:
  OutputFile() { setenv("CRASHBISECT_CACHE", (folder.path() / "cache").c_str(), 1); }
  ~OutputFile() override { unsetenv("CRASHBISECT_CACHE"); }

  const TempDir folder;
  const fs::path file = folder.path() / "small.py";
  const fs::path beside = folder.path() / "small.1.py";
};

TEST_F(OutputFile, AnEditDuringTheWorkIsKeptAndSoIsTheResult) {
  write_output(file, "first");
  EXPECT_EQ(write_output(file, "second"), file);
  std::ofstream(file, std::ios::app) << ", edited";
  testing::internal::CaptureStderr();
  write_output(file, "third");
  EXPECT_EQ(write_output(file, "fourth"), beside);
  EXPECT_EQ(testing::internal::GetCapturedStderr(),
            file.string() + " has changed and is left as it is. The result is in " + beside.string() + ".\n");
  EXPECT_EQ(read_file(file), "second, edited");
  EXPECT_EQ(read_file(beside), "fourth");
}

TEST_F(OutputFile, AgreementCoversOnlyTheContentThatWasAgreedTo) {
  write_file(file, "mine");
  reserve_output(file, Overwrite::agreed);
  write_file(file, "mine, and newer");
  write_file(beside, "mine too");
  EXPECT_EQ(write_output(file, "result"), folder.path() / "small.2.py");
  EXPECT_EQ(read_file(file), "mine, and newer");
  EXPECT_EQ(read_file(beside), "mine too");
}

TEST_F(OutputFile, ALinkStaysAndStandsForTheFileThatItLeadsTo) {
  const fs::path link = folder.path() / "link.py";
  fs::create_symlink("small.py", link);
  write_output(link, "result");
  EXPECT_TRUE(fs::is_symlink(link));
  EXPECT_EQ(read_file(file), "result");
  write_file(file, "mine");
  EXPECT_NE(write_output(link, "result"), link);
  EXPECT_EQ(read_file(file), "mine");
}

TEST_F(OutputFile, OnlyOurOwnIsRemoved) {
  write_file(file, "mine");
  write_output(beside, "ours");
  remove_output(file);
  remove_output(beside);
  EXPECT_TRUE(fs::exists(file));
  EXPECT_FALSE(fs::exists(beside));
}

TEST_F(OutputFile, APlaceThatCannotBeWrittenIsRefusedBeforehand) {
  write_file(file, "");
  EXPECT_THROW(reserve_output(file / "below.py", Overwrite::agreed), UserError);
  EXPECT_THROW(reserve_output(folder.path(), Overwrite::agreed), UserError);
  EXPECT_NO_THROW(reserve_output("/dev/null", Overwrite::ask));
}

}  // namespace
}  // namespace crashbisect::cli

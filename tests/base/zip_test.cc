#include "base/zip.h"

#include <gmock/gmock.h>

#include "base/files.h"

namespace crashbisect::inline base {
namespace {

TEST(Zip, OneMemberIsReadFromTheDisk) {
  const TempDir folder;
  const auto is_b = [](std::string_view path) { return path == "x/b"; };
  write_file(folder.path() / "a.zip", write_zip({{"x/a", "one"}, {"x/b", "two"}}));
  write_file(folder.path() / "other.zip", write_zip({{"x/a", "one"}}));
  write_file(folder.path() / "text.zip", "text");
  EXPECT_EQ(read_zip_member(folder.path() / "a.zip", is_b), "two");
  for (const char* name : {"other.zip", "text.zip", "missing.zip"})
    EXPECT_EQ(read_zip_member(folder.path() / name, is_b), "") << name;
}

}  // namespace
}  // namespace crashbisect::inline base

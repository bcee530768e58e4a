#include "base/url.h"

#include <gmock/gmock.h>

#include "base/secrets.h"

namespace crashbisect::inline base {
namespace {

TEST(Urls, SurviveSpacesAndAreShownWithoutCredentials) {
  EXPECT_EQ(as_url("/a b,c/é"), "file:///a%20b%2Cc/%C3%A9");
  EXPECT_EQ(local_path_of(as_url("/a b,c/é%41")), "/a b,c/é%41");
  EXPECT_EQ(local_path_of("https://index.test/"), std::nullopt);
  EXPECT_EQ(split_credentials("https://index.test/a@b").bare, "https://index.test/a@b");
  EXPECT_EQ(fit_to_show("at https://me:p@w@index.test/x and https://c.test/t/abc/main"),
            "at https://index.test/x and https://c.test/main");
}

TEST(Urls, PercentCodingKeepsEveryByteAndLeavesAStrayPercentAlone) {
  const std::string bytes("a\0/+ \xff", 6);
  EXPECT_EQ(percent_encoded(bytes), "a%00%2F%2B%20%FF");
  EXPECT_EQ(percent_decoded(percent_encoded(bytes)), bytes);
  EXPECT_EQ(percent_decoded("100%+%zz%4"), "100%+%zz%4");
  EXPECT_EQ(percent_decoded(percent_encoded("")), "");
}

TEST(Urls, AFileUrlHasSeveralSpellings) {
  for (const char* url : {"file:/a b/../c", "file:///a%20b/../c", "file://localhost/a b/../c"})
    EXPECT_EQ(local_path_of(url), "/a b/../c") << url;
  EXPECT_EQ(local_path_of("file:///"), "/");
  EXPECT_EQ(local_path_of("file://other.test/a"), std::nullopt);
}

TEST(Urls, GiveTheirHostAndCredentials) {
  EXPECT_EQ(host_of("https://me:p@w@Index.test:8443/a@b"), "index.test:8443");
  EXPECT_EQ(host_of("index.test:80"), "index.test:80");
  EXPECT_EQ(host_of("index.test"), "index.test");
  EXPECT_EQ(split_credentials("https://me:p@w@index.test/").password, "p@w");
}

}  // namespace
}  // namespace crashbisect::inline base

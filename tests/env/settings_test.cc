#include "env/index/settings.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/url.h"

namespace crashbisect::env {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class UserSettings : public testing::Test {
 protected:
  UserSettings() { write_file(home.path() / "system/uv/uv.toml", ""); }  // hides the machine's own
  IndexSettings read(const Sources& sources = {}) {
    return index_settings(sources, variables, home.path() / "work/sub");
  }

  TempDir home;
  Variables variables{{"HOME", home.path()}, {"XDG_CONFIG_DIRS", home.path() / "system"}};
};

TEST_F(UserSettings, CertificatesAreFoundWherePipFindsThem) {
  variables["CURL_CA_BUNDLE"] = "/curl.pem";
  EXPECT_EQ(read().network.at("SSL_CERT_FILE"), "/curl.pem");
  variables["REQUESTS_CA_BUNDLE"] = "/requests.pem";
  EXPECT_EQ(read().network.at("SSL_CERT_FILE"), "/requests.pem");
  variables["PIP_CERT"] = "/pip.pem";
  EXPECT_EQ(read().network.at("SSL_CERT_FILE"), "/pip.pem");
}

TEST_F(UserSettings, PipConfIsReadWithItsSectionsAndContinuationLines) {
  write_file(home.path() / ".pip/pip.conf", "[global]\nindex-url = https://older.test/\ncert = ~/ca.pem\n");
  write_file(
      home.path() / ".config/pip/pip.conf",
      "[install]\r\nindex_url: https://install.test/\r\n[global]\r\nindex-url = https://global.test/\r\n"
      "; a comment\r\nextra-index-url =\r\n  https://a.test/\r\n  https://b.test/\r\ntimeout = 7.5\r\n"
      "[download]\r\nno-index = yes\r\n");
  const IndexSettings settings = read();
  EXPECT_EQ(settings.index, "https://install.test/");
  EXPECT_THAT(settings.extra_indexes, ElementsAre("https://a.test/", "https://b.test/"));
  EXPECT_EQ(settings.strategy, "unsafe-best-match");
  EXPECT_NE(settings.no_index, true);
  EXPECT_EQ(settings.network.at("SSL_CERT_FILE"), home.path() / "ca.pem");
  EXPECT_EQ(settings.network.at("UV_HTTP_TIMEOUT"), "7");
}

TEST_F(UserSettings, UvTomlGivesIndexesWithTheirCredentials) {
  write_file(home.path() / "work/uv.toml", R"(
    [[index]]
    name = "my-corp"
    url = "https://corp.test/simple"
    [[index]]
    url = "https://only-when-named.test/"
    explicit = true
    [[index]]
    url = "https://mirror.test/"
    default = true
    [pip]
    find-links = ["."])");
  variables["UV_INDEX_MY_CORP_USERNAME"] = "me";
  variables["UV_INDEX_MY_CORP_PASSWORD"] = "p@ss/word";
  const IndexSettings settings = read();
  EXPECT_EQ(settings.index, "https://mirror.test/");
  EXPECT_THAT(settings.extra_indexes, ElementsAre("https://me:p%40ss%2Fword@corp.test/simple"));
  EXPECT_EQ(split_credentials(settings.extra_indexes[0]).password, "p@ss/word");
  EXPECT_THAT(settings.find_links, ElementsAre(as_url((home.path() / "work/.").string())));
  EXPECT_EQ(settings.strategy, "first-index");
}

TEST_F(UserSettings, TheRecipeBeatsVariablesWhichBeatFiles) {
  write_file(home.path() / ".pip/pip.conf", "[global]\nindex-url = https://pip-file.test/\n");
  write_file(home.path() / "work/pyproject.toml", "[tool.uv]\nindex-url = 'https://uv-file.test/'\n");
  EXPECT_EQ(read().index, "https://uv-file.test/");
  variables["UV_NO_CONFIG"] = "1";
  EXPECT_EQ(read().index, "https://pip-file.test/");
  variables["PIP_INDEX_URL"] = "https://pip.test/";
  EXPECT_EQ(read().index, "https://pip.test/");
  variables["UV_DEFAULT_INDEX"] = "corp=https://uv.test/";
  EXPECT_EQ(read().index, "https://uv.test/");
  variables["PIP_NO_INDEX"] = "1";
  EXPECT_EQ(read({.index = "https://recipe.test/"}).index, "https://recipe.test/");
}

TEST_F(UserSettings, NoIndexLeavesNoneOfTheUsersIndexes) {
  variables["UV_INDEX"] = "https://a.test/";
  variables["PIP_INDEX_URL"] = "https://b.test/";
  const IndexSettings settings = read({.no_index = true});
  EXPECT_EQ(settings.index, "");
  EXPECT_THAT(settings.extra_indexes, IsEmpty());
}

TEST_F(UserSettings, AMissingFolderIsPassedOverUnlessTheRecipeNamesIt) {
  variables["PIP_FIND_LINKS"] = "/no/such/folder https://links.test/";
  EXPECT_THAT(read().find_links, ElementsAre("https://links.test/"));
  EXPECT_THROW(read({.find_links = {"/no/such/folder"}}), UserError);
}

TEST_F(UserSettings, ABrokenUvTomlIsNamedWithItsLine) {
  write_file(home.path() / ".config/uv/uv.toml", "\nindex-url = \n");
  EXPECT_THAT([&] { read(); }, testing::ThrowsMessage<UserError>(HasSubstr("uv.toml:2")));
}

TEST_F(UserSettings, AProjectsSourcesTiePackagesToItsExplicitIndexes) {
  write_file(home.path() / "work/pyproject.toml", R"(
    [tool.uv.sources]
    Torch_Vision = [{index = "mac", marker = "sys_platform == 'darwin'"}, {index = "cpu"}]
    jax = {index = "cpu", extra = "small"}
    mine = {path = "../mine"}
    [[tool.uv.index]]
    name = "mac"
    url = "https://mac.test/"
    explicit = true
    [[tool.uv.index]]
    name = "cpu"
    url = "https://cpu.test/"
    explicit = true)");
  EXPECT_THAT(read().package_indexes, ElementsAre(testing::Pair("torch-vision", "https://cpu.test/")));
  EXPECT_THAT(read().extra_indexes, IsEmpty());
  EXPECT_THAT(read({.no_index = true}).package_indexes, IsEmpty());
}

TEST_F(UserSettings, AProjectsSettingBeatsPipsVariable) {
  write_file(home.path() / "work/pyproject.toml", "[tool.uv]\nfind-links = ['https://project.test/']\n");
  variables["PIP_FIND_LINKS"] = "https://image.test/";
  EXPECT_THAT(read().find_links, ElementsAre("https://project.test/"));
}

}  // namespace
}  // namespace crashbisect::env

#include "env/cache/pruning.h"

#include <gmock/gmock.h>

#include <chrono>
#include <set>

#include "env/cache/layout.h"
#include "env/cache/marks.h"
#include "env/cache/resolutions.h"

namespace crashbisect::env {
namespace {

class Cleaning : public testing::Test {
 protected:
  void put(const std::string& name, std::string_view content = "") { write_file(cache / name, content); }
  void set_age(const std::string& name, int hours) {
    fs::last_write_time(cache / name, fs::file_time_type::clock::now() - std::chrono::hours(hours));
  }

  [[nodiscard]] std::set<std::string> listing() const {
    std::set<std::string> paths;
    for (const auto& entry : fs::recursive_directory_iterator(place.path())) paths.insert(entry.path());
    return paths;
  }

  // The names of the items that were removed.
  std::vector<std::string> clean_all() {
    std::vector<std::string> names;
    for (const CacheItem& item : prune_cache(cache, {.all = true})) {
      EXPECT_TRUE(item.removed && !fs::exists(item.path)) << item.path;
      names.push_back(fs::path(item.path).lexically_relative(cache));
    }
    return names;
  }

  void put_users_files() {
    put("locks/work");
    for (const std::string folder :
         {"envs", "resolved", "local-wheels", "commits", "bundles", "repositories", "shared-pythons",
          "scratch", "downloads", "uv-downloads", "conda-downloads"}) {
      for (const std::string& name : {key, key + "-0123abcd", key + "-uv.toml", scratch_prefix() + "my-copy"})
        put(folder + "/" + name + "/data", "precious");
      put(folder + "/" + cache_key("a file"), "precious\nsettled\n");
      put(folder + "/" + cache_key("a wheel") + "/mine-1.0-py3-none-any.whl", "precious");
      make_folders(cache / folder / cache_key("an empty folder"));
    }
  }

  // As crashbisect 1.0 left them two hours ago.
  void put_unmarked_downloads() {
    for (const std::string& lock : {std::string("work"), std::string("conda"), key}) {
      put("locks/" + lock);
      set_age("locks/" + lock, 3);
    }
    put("uv-downloads/CACHEDIR.TAG");
    put("uv-downloads/archive-v0/a/a.py");
    put("conda-downloads/pkgs/urls.txt");
    set_age("uv-downloads/CACHEDIR.TAG", 2);
    set_age("conda-downloads", 2);
  }

  const TempDir place;
  const fs::path cache = place.path() / "cache";
  const std::string key = cache_key("any");
};

TEST_F(Cleaning, AFolderWithNothingOfOursIsNotChangedAtAll) {
  put_users_files();
  fs::remove(cache / "locks/work");
  const auto before = listing();
  EXPECT_THAT(clean_all(), testing::IsEmpty());
  EXPECT_EQ(listing(), before);
}

TEST_F(Cleaning, MarkedItemsGoFromAmongTheUsersEvenIfHalfMade) {
  put_users_files();
  auto expected = listing();
  for (const char* folder : {cache_folder::environments, cache_folder::bundles, cache_folder::repositories})
    write_file(mark_item(cache, folder, cache_key("ours")) / "half", "");
  make_folders(downloads_of("uv", cache));
  EXPECT_THAT(clean_all(), testing::SizeIs(4));
  expected.insert({cache / ".crashbisect-marks", cache / ".crashbisect-marks/README"});
  EXPECT_EQ(listing(), expected);
}

TEST_F(Cleaning, NoLinkLeadsItToTheUsersFiles) {
  const fs::path mine = place.path() / "mine";
  write_file(mine / key / "data", "precious");
  fs::create_directory_symlink(mine,
                               mark_item(cache, cache_folder::bundles, cache_key("replaced by a link")));
  fs::create_directory_symlink(mine, cache / cache_folder::environments);
  fs::create_directory_symlink(mine, cache / cache_folder::scratch);
  const fs::path item = mark_item(cache, cache_folder::bundles, key);
  make_folders(item);
  fs::create_directory_symlink(mine, item / "link");
  EXPECT_THAT(clean_all(), testing::ElementsAre("bundles/" + key));
  EXPECT_EQ(read_file(mine / key / "data"), "precious");
}

TEST_F(Cleaning, AScratchFolderIsSparedWhileItLivesAndRemovedIfItsOwnerWasKilled) {
  fs::path folder;
  {
    const CacheWork work(cache);
    folder = work.folder();
    EXPECT_TRUE(prune_cache(cache, {.all = true}).at(0).in_use);
    EXPECT_TRUE(fs::exists(folder));
  }
  write_file(folder / "left", "");
  EXPECT_THAT(clean_all(), testing::SizeIs(1));
}

TEST_F(Cleaning, ItemsWithoutMarksGoIfTheirContentProvesThemOurs) {
  remember_resolution(cache, key, {.lock = {.python = "3.11.7"}});
  remove_tree(cache / ".crashbisect-marks");
  put_unmarked_downloads();
  put("locks/" + key + "-0123abcd.hold");
  put("envs/" + key + "-0123abcd/half-built");
  put("local-wheels/" + key + "/a-1-py3-none-any.whl");
  put("local-wheels/" + cache_key("bytes") + "/a-1-py3-none-any.whl", "bytes");
  put("commits/" + key + "/a-1-py3-none-any.whl");
  put("repositories/" + key + "/objects/pack");
  put("repositories/" + key + "/refs/heads");
  put("shared-pythons/" + key + "/lib/os.py");
  put("scratch/" + key + "/usr/lib/os.cpython-311.pyc");
  put("scratch/" + cache_key("[[index]]") + "-uv.toml", "[[index]]");
  put("bundles/" + key + "/train.py");
  EXPECT_THAT(clean_all(), testing::SizeIs(11));
  EXPECT_TRUE(fs::exists(cache / "bundles" / key / "train.py"));
}

TEST_F(Cleaning, UnmarkedDownloadsStayIfTheyHoldAFileOfTheUsers) {
  put_unmarked_downloads();
  put("uv-downloads/model-v2/weights");
  put("conda-downloads/envs/mine");
  EXPECT_THAT(clean_all(), testing::IsEmpty());
}

TEST_F(Cleaning, UnmarkedDownloadsStayIfTheyWereThereBeforeUs) {
  put_unmarked_downloads();
  set_age("uv-downloads/CACHEDIR.TAG", 4);
  set_age("conda-downloads", 4);
  EXPECT_THAT(clean_all(), testing::IsEmpty());
}

TEST_F(Cleaning, UnmarkedDownloadsStayIfTheyCameAfterTheFirstMark) {
  put_unmarked_downloads();
  downloads_of("uv", cache);
  EXPECT_THAT(prune_cache(cache, {}), testing::SizeIs(2));
  set_age(".crashbisect-marks/README", 3);
  EXPECT_THAT(clean_all(), testing::IsEmpty());
}

}  // namespace
}  // namespace crashbisect::env

#include <sys/stat.h>

#include <future>

#include "base/error.h"
#include "env/cache/layout.h"
#include "env/cache/pruning.h"
#include "env/cache/tree.h"
#include "env/installed.h"
#include "wheelhouse.h"

namespace crashbisect::env {
namespace {

using testing::HasSubstr;
using testing::Optional;

class Installing : public Wheelhouse {
 protected:
  Installing() {
    wheel("core", "1.0", {.files = {{"INFO/entry_points.txt", "[console_scripts]\ncore-cli = core:main\n"}}});
    wheel("other", "1.0");
    spec.pip = {"core"};
  }
  static fs::path module_file(const Environment& environment) {
    return python_says(environment, "import core; print(core.__file__)");
  }
};

TEST_F(Installing, AnEnvironmentIsBuiltOnceWithScriptsAndKeepsTheBytecodeOfItsTrials) {
  EXPECT_FALSE(installer->cached({spec}));
  const Environment first = installed({spec});
  EXPECT_EQ(output_of({first.root + "/bin/core-cli"}), "1.0");
  EXPECT_EQ(output_of({"find", first.root, "-path", "*/core/*.pyc", "-printf", "found"}), "found");
  restart();
  EXPECT_TRUE(installer->cached({spec}));
  EXPECT_EQ(installed({spec}).root, first.root);
}

TEST_F(Installing, ARebuiltWheelOfTheSameVersionIsNoticed) {
  const Environment first = installed({spec});
  wheel("core", "1.0", {.files = {{"core/__init__.py", "print('rebuilt')"}}});
  EXPECT_EQ(python_says(installed({spec}), "import core"), "rebuilt");
}

TEST_F(Installing, AFileThatIsntTheLockedOneIsAnErrorNotAVerdict) {
  spec.locked = {{.name = "core", .version = "1.0", .hashes = {"sha256:" + std::string(64, '0')}}};
  EXPECT_THAT([&] { installed({spec}); }, testing::ThrowsMessage<Error>(HasSubstr("Hash mismatch")));
  EXPECT_TRUE(fs::is_empty(cache / cache_folder::environments));
}

TEST_F(Installing, AWriteReachesNoOtherEnvironmentAndGetsAFreshOne) {
  const Environment spoilt = installed({spec});
  const Environment neighbour = installed({spec, {{"other", "1.0"}}});
  const fs::path file = module_file(spoilt);
  write_file(file.parent_path() / "__pycache__/any.pyc", "");
  EXPECT_TRUE(installer->intact(spoilt));

  python_says(spoilt, "import core; open(core.__file__, 'a').write('version = 666')");
  EXPECT_FALSE(installer->intact(spoilt));
  EXPECT_TRUE(installer->intact(neighbour));
  const Environment fresh = installed({spec});
  EXPECT_EQ(python_says(fresh, "import core; core.main()"), "1.0");
  EXPECT_EQ(python_says(neighbour, "import core; core.main()"), "1.0");
  EXPECT_EQ(python_says(spoilt, "import core; core.main()"), "666") << "it stays while it is held";
}

TEST_F(Installing, OneThatWasChangedOrLeftHalfBuiltIsReplacedByTheNextRun) {
  const std::string changed = installed({spec}).root;
  write_file(changed + "/lib/added.py", "");
  const std::string half_built = installed({spec}).root;
  fs::remove(fs::path(half_built) / ready_mark);
  EXPECT_FALSE(installer->cached({spec}));
  EXPECT_TRUE(installer->intact(installed({spec})));
  EXPECT_FALSE(fs::exists(changed));
  EXPECT_FALSE(fs::exists(half_built));
}

TEST_F(Installing, RunsThatAskAtOnceShareOneEnvironment) {
  const Lock lock = resolved({spec});
  const auto install = [&] {
    return std::get<Environment>(make_installer({cache, default_tools_folder()})->install(lock, spec));
  };
  auto first = std::async(std::launch::async, install);
  auto second = std::async(std::launch::async, install);
  EXPECT_EQ(first.get().root, second.get().root);
}

TEST_F(Installing, CleaningSparesWhatIsHeldAndWhatIsntOurs) {
  const Environment held = installed({spec});
  const std::string idle = installed({spec, {{"other", "1.0"}}}).root;
  write_file(cache / cache_folder::environments / "mine/notes.txt", "");
  prune_cache(cache, {.all = true, .dry_run = true});
  prune_cache(cache, {.older_than = 3600});
  EXPECT_TRUE(fs::exists(idle));
  EXPECT_FALSE(fs::is_empty(cache / cache_folder::downloads));
  prune_cache(cache, {.all = true});
  EXPECT_FALSE(fs::exists(idle));
  EXPECT_TRUE(fs::is_empty(cache / cache_folder::downloads));
  EXPECT_TRUE(fs::exists(cache / cache_folder::environments / "mine/notes.txt"));
  EXPECT_EQ(python_says(held, "import core; core.main()"), "1.0");
}

TEST_F(Installing, ACopyOfAnEnvironmentIsNeitherUsedNorRemoved) {
  const std::string root = installed({spec}).root;
  const std::string copy = root.substr(0, root.rfind('-')) + "-00000000";
  fs::copy(root, copy, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  EXPECT_EQ(installed({spec}).root, root);
  prune_cache(cache, {.all = true});
  EXPECT_FALSE(fs::exists(root));
  EXPECT_TRUE(fs::exists(copy + "/pyvenv.cfg"));
}

TEST_F(Installing, CleaningBySizeTakesWhatWasUsedLongestAgo) {
  const fs::path old = installed({spec}).root;
  const fs::path recent = installed({spec, {{"other", "1.0"}}}).root;
  fs::last_write_time(old / ready_mark, fs::file_time_type::clock::now() - std::chrono::hours(48));
  std::uint64_t size = 0;
  for (const CacheItem& item : prune_cache(cache, {})) size += item.bytes;
  prune_cache(cache, {.max_size = size - 1});
  EXPECT_FALSE(fs::exists(old));
  EXPECT_TRUE(fs::exists(recent));
}

TEST_F(Installing, OtherUsersCanReachWhatIsBuiltForEveryone) {
  spec.python = "3";  // lets it choose one that needs no copying
  restart(Audience::everyone);
  const mode_t mask = umask(077);
  const Environment environment = installed({spec});
  umask(mask);
  EXPECT_EQ(output_of({"find", environment.root, "-path", "*/core/*.pyc", "-printf", "found"}), "found");
  EXPECT_FALSE(everyone_can_reach(cache));
  EXPECT_TRUE(everyone_can_reach(environment.python));
  EXPECT_TRUE(everyone_can_reach(module_file(environment)));
  remove_tree(public_cache_of(cache));
}

TEST_F(Installing, ShadowingIsFoundWhereverItComesFrom) {
  const Environment environment = installed({spec});
  const fs::path job = home.path() / "job";
  write_file(job / "beside/core.py", "raise SystemExit('never imported')");
  write_file(job / "launch", "#!" + spec.python + "\n");
  write_file(job / "portable", "#!/usr/bin/env python3\n");
  const auto shadowing = [&](const std::vector<std::string>& argv, const Variables& variables = {}) {
    return find_shadowing(environment.root, {"core"}, argv, job, variables);
  };
  EXPECT_EQ(shadowing({"python", "-u", "train.py"}), std::nullopt);
  EXPECT_EQ(shadowing({"core-cli"}), std::nullopt);
  EXPECT_EQ(shadowing({"./portable"}), std::nullopt);
  EXPECT_EQ(shadowing({"python", "-I", "beside/train.py"}), std::nullopt);
  EXPECT_THAT(shadowing({"python", "beside/train.py"}), Optional(HasSubstr("beside/core.py")));
  EXPECT_THAT(shadowing({"/bin/sh", "run.sh"}, {{"PYTHONPATH", job / "beside"}}),
              Optional(HasSubstr("PYTHONPATH")));
  EXPECT_THAT(shadowing({"./launch"}), Optional(HasSubstr("#!" + spec.python)));
  EXPECT_THAT(shadowing({spec.python, "train.py"}), Optional(HasSubstr("isn't the Python")));
  EXPECT_EQ(package_owning(environment.root, module_file(environment)), "core");
  EXPECT_EQ(package_owning(environment.root, job / "launch"), "");
}

}  // namespace
}  // namespace crashbisect::env

#include "base/error.h"
#include "env/follow.h"
#include "wheelhouse.h"

namespace crashbisect::env {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

class Resolving : public Wheelhouse {
 protected:
  static std::string uploaded(const std::string& day) { return "data-upload-time=\"" + day + "T10:00:00Z\""; }
  void use_index(const std::string& index) {
    // An empty extra index keeps those of the user's settings out.
    make_folders(home.path() / "empty");
    spec.sources = {.index = index, .extra_indexes = {home.path() / "empty"}, .find_links = {wheels}};
  }
};

TEST_F(Resolving, APinOverridesTheRecipeButKeepsItsExtras) {
  wheel("core", "1.0", {{"helper; extra == 'fast'"}, "py3-none-any"});
  wheel("core", "2.0");
  wheel("helper", "1.0");
  spec.pip = {"Core[fast]>=2"};
  const Lock lock = resolved({spec, {{"core", "1.0.0"}}});
  EXPECT_EQ(versions_in(lock), (PackageVersions{{"core", "1.0"}, {"helper", "1.0"}}));
  EXPECT_THAT(lock.find("core")->hashes, ElementsAre(StartsWith("sha256:")));
  EXPECT_EQ(lock.find("core")->source, "");
}

TEST_F(Resolving, OnlyWhatMustMoveLeavesThePreferredLock) {
  wheel("core", "1.0", {{"tied==1.0", "loose"}});
  wheel("core", "2.0", {{"tied==2.0", "loose", "newcomer"}});
  releases("tied", {"1.0", "2.0"});
  releases("loose", {"1.0"});
  releases("newcomer", {"1.0"});
  const Lock bad = resolved({spec, {{"core", "2.0"}}});
  wheel("loose", "5.0");
  EXPECT_EQ(versions_in(resolved({.spec = spec, .pins = {{"core", "1.0"}}, .preferred = bad})),
            (PackageVersions{{"core", "1.0"}, {"tied", "1.0"}, {"loose", "1.0"}}));
}

TEST_F(Resolving, AnExactCompanionFollowsEvenIfTheRecipePinsIt) {
  releases("core", {"1.0", "2.0"});
  wheel("vision", "0.1", {{"core==1.0"}});
  wheel("vision", "0.2", {{"core==2.0"}});
  spec.pip = {"core==2.0", "vision==0.2"};
  EXPECT_EQ(versions_in(resolved({spec, {{"core", "1.0"}}})),
            (PackageVersions{{"core", "1.0"}, {"vision", "0.1"}}));
  EXPECT_THAT(installer->take_notes(), Contains(HasSubstr("vision is tied")));
  EXPECT_THAT(installer->take_notes(), IsEmpty());
}

TEST_F(Resolving, TheRecipesOtherPinsDontGiveWay) {
  wheel("core", "2.0", {{"base>=2"}});
  releases("base", {"1.0", "2.0"});
  spec.pip = {"base==1.0"};
  EXPECT_THAT(refusal({spec, {{"core", "2.0"}}}), HasSubstr("base>=2 and you require base==1.0"));
}

TEST_F(Resolving, ALocalVersionAndThePlainOneNeverStandInForEachOther) {
  releases("core", {"1.0", "1.0+cuda11", "2.0+cuda11", "3.0"});
  EXPECT_EQ(resolved({spec, {{"core", "1.0"}}}).find("core")->version, "1.0");
  EXPECT_EQ(resolved({spec, {{"core", "1.0+cuda11"}}}).find("core")->version, "1.0+cuda11");
  EXPECT_THAT(refusal({spec, {{"core", "2.0"}}}), HasSubstr("core==2.0"));
  EXPECT_THAT(refusal({spec, {{"core", "3.0+cuda11"}}}), HasSubstr("core==3.0+cuda11"));
  spec.pip = {"core==1.0"};
  EXPECT_EQ(resolved({spec}).find("core")->version, "1.0");
  spec.pip = {"core"};
  spec.locked = {{.name = "core", .version = "3.0+cuda11"}};
  EXPECT_THAT(refusal({spec}), HasSubstr("another build"));
}

TEST_F(Resolving, WhatMovesKeepsItsLocalTag) {
  wheel("core", "1.0", {{"kernels<2"}});
  releases("kernels", {"1.0+cuda11", "1.0+cuda12", "2.0+cuda11"});
  spec.locked = {{.name = "kernels", .version = "2.0+cuda11"}};
  EXPECT_EQ(resolved({spec, {{"core", "1.0"}}}).find("kernels")->version, "1.0+cuda11");
}

TEST_F(Resolving, APackageIsAbsentUnlessAnotherRequiresIt) {
  wheel("core", "1.0");
  wheel("core", "2.0", {{"plugin"}});
  wheel("plugin", "1.0");
  spec.pip = {"plugin"};
  EXPECT_EQ(versions_in(resolved({spec, {{"core", "1.0"}, {"plugin", "absent"}}})),
            (PackageVersions{{"core", "1.0"}}));
  EXPECT_EQ(refusal({spec, {{"core", "2.0"}, {"plugin", "absent"}}}),
            "plugin can't be absent: it is required by core");
}

TEST_F(Resolving, AFollowerTakesTheSameVersionOrTheNearestThatResolves) {
  releases("lib", {"1.0", "1.1", "1.2", "1.4"});
  wheel("front", "1.0");
  wheel("front", "1.2", {{"lib>=1.4"}});
  releases("front", {"1.3", "1.4", "9.0"});
  const auto follower_of = [&](const PackageVersions& pins) {
    return resolved({.spec = spec, .pins = pins, .follow = {{"front", "lib"}}}).find("front")->version;
  };
  EXPECT_EQ(follower_of({{"lib", "1.0"}}), "1.0");
  EXPECT_EQ(follower_of({{"lib", "1.2"}}), "1.3");
  EXPECT_EQ(follower_of({{"lib", "1.1"}}), "1.0");
  EXPECT_EQ(follower_of({{"lib", "1.0"}, {"front", "9.0"}}), "9.0");
  spec.pip = {"lib"};
  EXPECT_EQ(follower_of({}), "1.4");
}

TEST(Followers, SkipWhatIsYankedOrHasNoWheelUnlessItIsTheSameVersion) {
  const std::vector<Release> releases{{"0.9"},    {"1.0", true}, {"1.1", true}, {"1.2", false, false},
                                      {"1.3rc1"}, {"1.3"}};
  EXPECT_THAT(follower_versions(releases, "1.0+cuda11"), ElementsAre("1.0", "1.3", "0.9"));
}

TEST_F(Resolving, ACommitReplacesItsPackageWhateverItsVersion) {
  wheel("app", "1.0", {{"core>=1"}});
  wheel("core", "1.0");
  const fs::path built = home.path() / "core-0.0.dev1-py3-none-any.whl";
  fs::rename(wheel("core", "0.0.dev1"), built);
  spec.pip = {"app", "core==1.0"};
  const LockEntry commit{
      .kind = EntryKind::commit, .name = "core", .version = "0.0.dev1", .build = "abc", .source = built};
  const ResolveRequest request{.spec = spec, .commits = {commit}};
  EXPECT_EQ(*resolved(request).find("core"), commit);
  EXPECT_EQ(python_says(installed(request), "import core; core.main()"), "0.0.dev1");
}

TEST_F(Resolving, TheDayHoldsBackAllButPinsAndWhatTheyNeed) {
  wheel("core", "1.0", {{"base"}});
  wheel("core", "2.0", {{"base", "late"}});
  releases("base", {"1.0", "2.0"});
  releases("late", {"1.0", "2.0"});
  publish("index", "core", {{"1.0", uploaded("2020-01-01")}, {"2.0", uploaded("2022-01-01")}});
  publish("index", "late", {{"1.0", uploaded("2021-06-01")}, {"2.0", uploaded("2023-01-01")}});
  use_index(publish("index", "base", {{"1.0", uploaded("2020-05-01")}, {"2.0", uploaded("2020-05-02")}}));
  spec.as_of = "2020-05-01";
  spec.pip = {"core"};
  EXPECT_EQ(versions_in(resolved({spec})), (PackageVersions{{"core", "1.0"}, {"base", "1.0"}}));
  EXPECT_EQ(versions_in(resolved({spec, {{"core", "2.0"}}})),
            (PackageVersions{{"core", "2.0"}, {"base", "1.0"}, {"late", "1.0"}}));
}

TEST_F(Resolving, AnIndexWithoutDatesIsNotedInEveryRun) {
  releases("core", {"1.0", "2.0"});
  use_index(publish("index", "core"));
  spec.as_of = "2020-05-01";
  spec.pip = {"core"};
  for (int run = 0; run < 2; ++run, restart()) {
    EXPECT_EQ(resolved({spec}).find("core")->version, "2.0");
    EXPECT_THAT(installer->take_notes(), Contains(HasSubstr("has no upload dates")));
  }
}

TEST_F(Resolving, TheDayIsSaidNotToApplyToFindLinksWhereThatMatters) {
  releases("core", {"1.0", "2.0"});
  spec.as_of = "2020-05-01";
  spec.pip = {"core"};
  resolved({spec, {{"core", "1.0"}}});
  EXPECT_THAT(installer->take_notes(), IsEmpty());
  EXPECT_EQ(resolved({spec}).find("core")->version, "2.0");
  EXPECT_THAT(installer->take_notes(), ElementsAre(HasSubstr("no upload dates")));
}

TEST_F(Resolving, OnlyAPinTakesAYankedRelease) {
  releases("core", {"1.0", "2.0"});
  use_index(publish("index", "core", {{"2.0", "data-yanked"}}));
  spec.pip = {"core"};
  EXPECT_TRUE(installer->releases("core", spec).at(1).yanked);
  EXPECT_EQ(resolved({spec}).find("core")->version, "1.0");
  EXPECT_EQ(python_says(installed({spec, {{"core", "2.0"}}}), "import core; core.main()"), "2.0");
}

TEST_F(Resolving, APackageWithItsOwnIndexComesOnlyFromThere) {
  wheel("core", "1.0+own", {{"base"}});
  const std::string own = publish("own", "core");
  releases("core", {"9.0"});
  releases("base", {"1.0"});
  publish("index", "core");
  use_index(publish("index", "base"));
  spec.sources.package_indexes = {{"core", own}};
  spec.pip = {"core"};
  EXPECT_THAT(installer->releases("core", spec), ElementsAre(testing::Field(&Release::version, "1.0+own")));
  EXPECT_EQ(python_says(installed({spec}), "import base, core; core.main()"), "1.0+own");
}

TEST_F(Resolving, AReleaseWithoutAUsableWheelIsUnbuildable) {
  wheel("core", "1.0", {.tag = "cp27-cp27m-win32"});
  write_file(wheels / "core-2.0-py3-none-any.whl", "not a zip");
  write_file(wheels / "core-3.0.tar.gz", "never unpacked");
  const std::string whole = read_file(wheel("core", "4.0"));
  write_file(wheels / "core-4.0-py3-none-any.whl", whole.substr(0, whole.size() / 2));
  for (const char* version : {"1.0", "2.0", "3.0", "4.0", "5.0"}) {
    EXPECT_THAT(refusal({spec, {{"core", version}}}), HasSubstr(version));
  }
}

TEST_F(Resolving, ASourceArchiveIsBuiltOnlyWhenAsked) {
  const fs::path built = home.path() / "core-1.0-py3-none-any.whl";
  fs::rename(wheel("core", "1.0"), built);
  write_file(home.path() / "core-1.0/pyproject.toml",
             "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n");
  write_file(home.path() / "core-1.0/backend.py",
             "import os, shutil\ndef build_wheel(out, *_, **__): return os.path.basename(shutil.copy('" +
                 built.string() + "', out))\n");
  ASSERT_EQ(output_of({"tar", "-C", home.path(), "-czf", wheels / "core-1.0.tar.gz", "core-1.0"}), "");
  wheel("core", "2.0");
  EXPECT_FALSE(installer->releases("core", spec).at(0).installable);
  spec.build_from_source = {"core"};
  EXPECT_TRUE(installer->releases("core", spec).at(0).installable);
  EXPECT_EQ(python_says(installed({spec, {{"core", "1.0"}}}), "import core; core.main()"), "1.0");
  EXPECT_EQ(resolved({spec, {{"core", "2.0"}}}).find("core")->version, "2.0");
}

TEST_F(Resolving, WhatIsNoRequirementNeverReachesTheInstaller) {
  spec.pip = {"core\n--index-url elsewhere"};
  EXPECT_THROW(installer->resolve({spec}), UserError);
  spec.pip = {};
  EXPECT_THROW(installer->resolve({spec, {{"core", "1.0 --pre"}}}), UserError);
  EXPECT_THROW(installer->install({"3", {{.name = "core", .version = "1.0\n-e ."}}}, spec), UserError);
}

}  // namespace
}  // namespace crashbisect::env

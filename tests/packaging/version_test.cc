#include "packaging/version.h"

#include <gtest/gtest.h>

#include "base/text.h"

namespace crashbisect::inline packaging {
namespace {

TEST(VersionOrder, FollowsPep440) {
  const auto texts = split(
      "0.9 1.0.dev1 1.0a1.dev1 1.0a1 1.0b2 1.0b2.post1 1.0rc1 1.0 1.0+abc 1.0+abc.5 1.0+5 "
      "1.0.post1.dev1 1.0.post1 1.2 1.10 1!0.1",
      ' ');
  for (size_t i = 0; i < texts.size(); ++i) {
    EXPECT_EQ(Version::parse(texts[i])->text(), texts[i]);
    for (size_t j = 0; j < i; ++j)
      EXPECT_TRUE(Version::parse(texts[j]) < Version::parse(texts[i])) << texts[i];
  }
}

TEST(VersionOrder, SpellingsAreEqualButALocalTagIsNot) {
  EXPECT_TRUE(same_version("v1.2", "1.2.0"));
  EXPECT_TRUE(same_version("1.0-ALPHA.1", "1.0a1"));
  EXPECT_FALSE(same_version("1.2+cuda11", "1.2"));
  EXPECT_FALSE(same_version("one", "two"));
}

TEST(VersionOrder, SpecifiersAreMet) {
  const Version version = *Version::parse("3.9.18");
  for (const char* met : {"", ">=3.7, !=3.8.*", "~=3.7", "==3.9.*", "<3.10"})
    EXPECT_TRUE(satisfies(version, met)) << met;
  for (const char* unmet : {">=3.10", "!=3.9.*", "~=3.8.1", "==3.9"})
    EXPECT_FALSE(satisfies(version, unmet)) << unmet;
}

TEST(VersionOrder, NamesAreNormalized) {
  EXPECT_EQ(normalize_name("Foo._Bar"), "foo-bar");
  EXPECT_EQ(requirement_name(" JAX[cpu]>=0.4"), "jax");
  EXPECT_EQ(requirement_name("conda-forge::jaxlib=0.3"), "jaxlib");
}

TEST(VersionOrder, ExclusiveComparisonsFollowPep440) {
  using Case = std::pair<const char*, const char*>;
  for (const auto& [version, clause] : {Case{"1.7.1", ">1.7"},
                                        {"1.7.1.post1", ">1.7"},
                                        {"1.7.post3", ">1.7.post2"},
                                        {"1.7.post1", ">1.7rc1"},
                                        {"1.7", "<1.7.post1"},
                                        {"2rc1", "<2rc2"},
                                        {"1.9rc1", "<2"},
                                        {"2", "<1!2"}}) {
    EXPECT_TRUE(satisfies(*Version::parse(version), clause)) << version << clause;
  }
  for (const auto& [version, clause] : {Case{"1.7.post1", ">1.7"},
                                        {"1.7.0.post1.dev2", ">1.7"},
                                        {"1.7+cpu", ">1.7"},
                                        {"1.7.post2", ">1.7.post2"},
                                        {"2rc1", "<2"},
                                        {"2.0.dev0", "<2"},
                                        {"1.7.post1.dev1", "<1.7.post1"},
                                        {"1!2.1", "==2.*"}}) {
    EXPECT_FALSE(satisfies(*Version::parse(version), clause)) << version << clause;
  }
}

}  // namespace
}  // namespace crashbisect::inline packaging

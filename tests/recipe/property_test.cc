#include <rapidcheck.h>

#include "base/input/values.h"
#include "base/text.h"
#include "fixture.h"
#include "packaging/lists/list_builder.h"
#include "packaging/version.h"

namespace crashbisect::recipe {
namespace {

using Property = InputTest;

std::string any_of(const Texts& choices) { return *rc::gen::elementOf(choices); }
std::string any_number() { return std::to_string(*rc::gen::resize(100, rc::gen::inRange(0, 12))); }

std::string any_version() {
  std::string text = any_of({"", "", "", "1!"}) + any_number();
  for (int more = *rc::gen::resize(100, rc::gen::inRange(0, 3)); more > 0; --more) text += "." + any_number();
  for (const Texts& part : {Texts{"", "", "a1", "b2", "rc1"}, Texts{"", "", ".post1"}, Texts{"", "", ".dev3"},
                            Texts{"", "", "+cu121", "+2"}}) {
    text += any_of(part);
  }
  return text;
}

std::string any_jumble(const Texts& pieces) {
  return join(*rc::gen::container<Texts>(rc::gen::elementOf(pieces)), "");
}

TEST_F(Property, VersionsKeepTheirNormalSpellingAndATotalOrder) {
  EXPECT_TRUE(rc::check([] {
    const std::string text = any_version();
    const Version a = Version::parse(text).value();
    const Version b = Version::parse(any_version()).value();
    const Version c = Version::parse(any_version()).value();
    RC_ASSERT(a.text() == text);
    RC_ASSERT(same_version("V" + replace_all(text, "rc", "-pre."), text));
    RC_ASSERT((a < b) == (b > a));
    RC_ASSERT(!(a <= b && b <= c) || a <= c);
    RC_ASSERT(a.local().empty() || a.without_local() < a);
  }));
}

TEST_F(Property, ACommandLineSplitsIntoTheWordsThatWereQuoted) {
  EXPECT_TRUE(rc::check([] {
    Texts words;
    for (int count = 0; count < 3; ++count) {
      words.push_back(any_jumble({"a", " ", "'", "\"", "\\", "$", "*", "\n", "~/", ";", "é"}));
    }
    RC_ASSERT(read_argv(Field::of_flag("--reset", shell_join(words))) == words);
  }));
}

TEST_F(Property, AVersionReadsTheSameBareQuotedOrAsAFlag) {
  EXPECT_TRUE(rc::check([&] {
    const std::string version = any_version();
    const std::string quote = any_of({"", "'", "\""});
    const Recipe recipe = load(recipe_head + "matrix:\n  a: " + quote + any_of({"", "v"}) + version + quote,
                               {.set = {"b" + any_of({"=", "=="}) + version}});
    RC_ASSERT(recipe.matrix.at(0).values == Texts{version});
    RC_ASSERT(recipe.matrix.at(1).values == Texts{version});
  }));
}

TEST_F(Property, AListReadsTheSameAsFreezeTableOrJson) {
  EXPECT_TRUE(rc::check([] {
    Texts expected;
    Texts objects;
    std::string freeze;
    std::string table = "Package Version\n";
    for (int index = *rc::gen::inRange(0, 8); index > 0; --index) {
      const std::string name = any_of({"my-lib", "My_Lib", "my.lib"}) + std::to_string(index);
      const std::string version = any_version();
      expected.push_back("my-lib" + std::to_string(index) + "==" + version);
      freeze += name + any_of({"==", " == "}) + version + any_of({"\n", "\r\n", " # x\n\n"});
      table += name + any_of({" ", "\t", "    "}) + version + "\n";
      objects.push_back(R"({"name": ")" + name + R"(", "version": ")" + version + "\"}");
    }
    for (const std::string& form : {freeze, table, "[" + join(objects, ",\n") + "]"}) {
      RC_ASSERT(spelled(parse_package_list(decode_input(form, {"list", "/"})).entries) == expected);
    }
  }));
}

TEST_F(Property, AnyJumbleIsReadOrRefusedWithItsFile) {
  EXPECT_TRUE(rc::check([&] {
    const std::string jumble =
        any_jumble({"matrix", "a", "param.n", "1.2", "..", ": ", "\n", "  ",  "- ", "[", "]", "{",
                    "}",      ",", "&x ",     "*x",  "<<", "'",  "==", "-e ", "@",  ";", "#", "\t"});
    const std::string of_recipe = refusal(recipe_head + jumble);
    const std::string of_list = list_refusal(jumble);
    RC_ASSERT(of_recipe == "(accepted)" || of_recipe.starts_with("r.yaml:"));
    RC_ASSERT(of_list == "(accepted)" || of_list.starts_with("list.txt:"));
  }));
}

}  // namespace
}  // namespace crashbisect::recipe

#include "base/input/toml.h"

#include <gmock/gmock.h>

namespace crashbisect::inline base {
namespace {

TEST(Toml, ValuesAreTextAndKnowTheirPlace) {
  const Field root =
      parse_toml(named_input("a = 1\n[[tool.index]]\nname = 'x'\non = true\nday = 2024-01-02\n", "a.toml"));
  const Field index = find_dotted(root, "tool.index")->items().at(0);
  EXPECT_EQ(index.find("name")->place.text(), "a.toml:3:8");
  EXPECT_TRUE(index.find("name")->is_toml_string);
  EXPECT_TRUE(index.find("on")->truth());
  EXPECT_EQ(index.text_at("day"), "2024-01-02");
  EXPECT_EQ(root.text_at("a"), "1");
  EXPECT_EQ(find_dotted(root, "a.b"), nullptr);
}

TEST(Toml, ASyntaxErrorNamesItsLine) {
  EXPECT_THAT([] { parse_toml(named_input("\na = \n", "a.toml")); },
              testing::ThrowsMessage<UserError>(testing::StartsWith("a.toml:2:")));
}

TEST(Toml, ALetterWithAnAccentIsNotWhiteSpace) {
  EXPECT_EQ(parse_toml(named_input("a = \"\"\"caf\\\n  é\"\"\"\n", "a.toml")).text_at("a"), "café");
}

TEST(Toml, KeysAndValuesNestAtMost32Deep) {
  const auto key_of = [](int parts, const std::string& part) {
    std::string key = part;
    while (--parts > 0) key += "." + part;
    return key;
  };
  const auto refuses = [](const std::string& line, const char* reason) {
    EXPECT_THAT([&] { parse_toml(named_input("\n" + line, "a.toml")); },
                testing::ThrowsMessage<UserError>(
                    testing::AllOf(testing::StartsWith("a.toml:2:"), testing::HasSubstr(reason))));
  };
  EXPECT_NE(find_dotted(parse_toml(named_input(key_of(32, "a") + " = 1", "a.toml")), key_of(32, "a")),
            nullptr);
  for (const char* part : {"a", " 'a b' ", R"("\"")"}) {
    refuses(key_of(33, part) + " = 1", "more than 32 parts");
    refuses("[" + key_of(100000, part) + "]", "more than 32 parts");
  }
  refuses("a = " + std::string(33, '[') + std::string(33, ']'), "nested value depth");
}

TEST(Toml, AHeadingWithoutAKeyIsASyntaxError) {
  for (const char* heading : {"[é]", "[[.a]]", "[=]", "[#"}) {
    EXPECT_THAT([&] { parse_toml(named_input(std::string("a = 1\n") + heading + "\n", "a.toml")); },
                testing::ThrowsMessage<UserError>(testing::StartsWith("a.toml:2:")))
        << heading;
  }
}

}  // namespace
}  // namespace crashbisect::inline base

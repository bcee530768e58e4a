#include "base/text.h"

#include <gtest/gtest.h>

#include "base/encoding.h"
#include "base/units.h"

namespace crashbisect::inline base {
namespace {

using std::string_literals::operator""s;

TEST(Text, SplittingKeepsEmptyPiecesButNotAFinalNewline) {
  EXPECT_EQ(split("a,,b,", ','), (std::vector<std::string>{"a", "", "b", ""}));
  EXPECT_EQ(split_lines("a\r\n\nb\n"), (std::vector<std::string>{"a", "", "b"}));
  EXPECT_EQ(last_lines("a\nb\nc\n", 2), "b\nc");
}

TEST(Text, ASuggestionIsOfferedOnlyForANearMiss) {
  EXPECT_EQ(did_you_mean("matirx", {"name", "matrix"}), " (did you mean 'matrix'?)");
  EXPECT_EQ(did_you_mean("banana", {"name", "matrix"}), "");
}

TEST(Text, ShellQuotingLeavesNothingToExpand) {
  EXPECT_EQ(shell_join({"a=1", "", "it's $HOME", "x<2"}), R"(a=1 '' 'it'\''s $HOME' 'x<2')");
}

TEST(Text, NumbersMustFillTheWholeText) {
  EXPECT_EQ(parse_integer("-12"), -12);
  EXPECT_EQ(parse_integer("12x"), std::nullopt);
  EXPECT_EQ(parse_number("nan"), std::nullopt);
}

TEST(Encoding, BytesThatAreNotUtf8AreReplaced) {
  EXPECT_EQ(valid_utf8("é\xff"), "é\uFFFD");
  EXPECT_EQ(valid_utf8("\xed\xa0\x80"), "\uFFFD\uFFFD\uFFFD");
  EXPECT_EQ(valid_utf8("\xc0\xaf"), "\uFFFD\uFFFD");
}

TEST(Encoding, PrintableTextCannotDriveATerminal) {
  EXPECT_EQ(printable("\x1b[31mred\x1b[0m\x1b]0;title\a\b\xc2\x9b!\r\n\tend\x1b"), "red!\n\tend");
}

TEST(Encoding, FilesReadTheSameHoweverTheyWereSaved) {
  EXPECT_EQ(decode_text("\xEF\xBB\xBFx\r\n"), "x\n");
  EXPECT_EQ(decode_text("\xFF\xFEx\0\r\0\n\0\xE9\0\x3D\xD8\x00\xDE"s), "x\né😀");
  EXPECT_EQ(decode_text("\xFE\xFF\0x\0\n"s), "x\n");
  EXPECT_EQ(decode_text("x\0y\0"s), "xy");
}

TEST(Units, DurationsAndSizesAreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_duration("90"), 90);
  EXPECT_EQ(parse_duration("1h30m"), 5400);
  EXPECT_EQ(parse_duration("500 ms"), 0.5);
  EXPECT_EQ(parse_size("64K"), 65536U);
  EXPECT_EQ(parse_size("1.5 GiB"), 3U << 29);
  for (const char* wrong : {"", "-1", "5x", "s", "1..2s"}) {
    EXPECT_EQ(parse_duration(wrong), std::nullopt) << wrong;
    EXPECT_EQ(parse_size(wrong), std::nullopt) << wrong;
  }
}

TEST(Units, OnlyCertaintyReadsAsAllOrNothing) {
  EXPECT_EQ(format_percent(1), "100%");
  EXPECT_EQ(format_percent(0.9999), ">99.9%");
  EXPECT_EQ(format_percent(0.00001), "<0.01%");
  EXPECT_EQ(format_percent(0.012), "1.2%");
  EXPECT_EQ(format_duration(150), "2m30s");
}

TEST(Hash, MatchesThePublishedVector) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Encoding, AChunkMayEndInsideACharacter) {
  std::string bytes = "\xFF\xFE";
  std::string expected;
  for (int i = 0; i < 20; ++i) {
    bytes += "\x3D\xD8\x00\xDE\x3D\xD8x\0"s;  // a surrogate pair, half of one, and a letter
    expected += "😀\uFFFDx";
  }
  TextDecoder decoder;
  std::string text;
  for (const char byte : bytes + "\x3D\xD8") decoder.feed({&byte, 1}, text);
  decoder.finish(text);
  EXPECT_EQ(text, expected + "\uFFFD");
}

TEST(Text, WrappingCountsCharactersAndNeverSplitsAWord) {
  EXPECT_EQ(wrap_words("ééé ab\nunbreakable c", 6, "  "), "ééé ab\n  unbreakable\n  c");
}

TEST(Text, OnlyMangledNamesAreDemangled) {
  EXPECT_EQ(demangled("_ZN1a1bEi"), "a::b(int)");
  EXPECT_EQ(demangled("i"), "i");
  EXPECT_EQ(demangled("_Z!"), "_Z!");
}

}  // namespace
}  // namespace crashbisect::inline base

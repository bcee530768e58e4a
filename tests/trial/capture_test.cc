#include "trial/worker/capture.h"

#include "trials.h"

namespace crashbisect::trial {
namespace {

std::string repeated(const std::string& text, size_t times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

std::string captured(std::string_view stream, size_t block = 4001) {
  Capture capture;
  for (size_t at = 0; at < stream.size(); at += block) capture.append(stream.substr(at, block));
  return capture.text();
}

TEST(Capture, WhatFitsIsKeptWhole) {
  const std::string stream(Capture::head_size + Capture::tail_size, 'x');
  EXPECT_EQ(captured(stream), stream);
  EXPECT_EQ(captured(""), "");
}

TEST(Capture, BytesThatAreNoTextBecomeText) {
  EXPECT_EQ(captured("a\xff"
                     "é",
                     1),
            "a\uFFFDé");
}

TEST(Capture, NoLineIsCutAndTheGapIsCounted) {
  const std::string line = "token hf_abcdefghijklmnopqrstuvwxyz\n";
  for (const size_t lines : {4'000, 150'000}) {
    const std::string text = captured(repeated(line, lines));
    EXPECT_LT(text.size(), Capture::head_size + Capture::tail_size + 50);
    const std::string rest = replace_all(text, line, "");
    EXPECT_EQ(rest,
              "[" + std::to_string(lines * line.size() - (text.size() - rest.size())) + " bytes left out]\n");
  }
}

TEST(Capture, TheLargestFaulthandlerDumpFitsWithWhatLedToIt) {
  const std::string frame = "  File \"/" + std::string(130, 'p') + "\", line 1 in f\n";
  const std::string ending = "free(): invalid pointer\nFatal Python error: Aborted\n\n" +
                             repeated("Thread 0x1 (most recent call first):\n" + repeated(frame, 100), 100);
  EXPECT_TRUE(captured(repeated("step\n", 1'000'000) + ending).ends_with(ending));
}

TEST(Capture, ADumpThatBeginsInAnEndlessLineIsKept) {
  const std::string dump = "Fatal Python error: Aborted\n\nCurrent thread\n";
  EXPECT_EQ(captured(std::string(500'000, '.') + dump), "[500000 bytes left out]\n" + dump);
}

}  // namespace
}  // namespace crashbisect::trial

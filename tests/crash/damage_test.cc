// Properties: damage that loses no text changes no reading, and no input breaks the reader.
#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "crash/triage/advice.h"
#include "samples.h"

namespace crashbisect::crash {
namespace {

std::string prefixed(const std::string& text, const std::string& prefix) {
  return with_each_line(text, [&](const std::string& line) { return prefix + line; });
}

// Counts characters, as a terminal does.
std::string wrapped_at_column(const std::string& text, size_t width) {
  std::string result;
  size_t column = 0;
  for (const char c : text) {
    const bool begins_character = (c & 0xC0) != 0x80;
    if (c == '\n' || (begins_character && column == width)) {
      result += '\n';
      column = 0;
    }
    if (c == '\n') continue;
    result += c;
    column += begins_character ? 1 : 0;
  }
  return result;
}

std::string wrapped_at_spaces(const std::string& text, size_t width) {
  return with_each_line(text, [&](std::string rest) {
    std::string done;
    while (rest.size() > width) {
      const size_t space = rest.rfind(' ', width);
      const bool has_space = space != std::string::npos && space > rest.find_first_not_of(' ');
      done += rest.substr(0, has_space ? space : width) + "\n";
      rest.erase(0, has_space ? space + 1 : width);
    }
    return done + rest;
  });
}

std::string as_utf16(const std::string& text, bool big_endian) {
  std::string bytes;
  for (size_t at = 0; at < text.size();) {
    const auto lead = static_cast<unsigned char>(text[at++]);
    unsigned code = lead < 0x80 ? lead : lead & (lead < 0xE0 ? 0x1F : 0x0F);
    while (at < text.size() && (text[at] & 0xC0) == 0x80) code = code << 6 | (text[at++] & 0x3F);
    const char low = static_cast<char>(code & 0xFF), high = static_cast<char>(code >> 8);
    bytes += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

using Damage = std::pair<const char*, std::string (*)(const std::string&)>;

const std::vector<Damage> line_damage = {
    {"colour",
     [](const std::string& t) {
       return with_each_line(t, [](const std::string& l) { return "\x1b[1;31m" + l + "\x1b[0m"; });
     }},
    {"rank", [](const std::string& t) { return prefixed(t, "[rank3]: "); }},
    {"srun label", [](const std::string& t) { return prefixed(t, " 2: "); }},
    {"Ray worker", [](const std::string& t) { return prefixed(t, "(Trainer pid=41, ip=127.0.0.1) "); }},
    {"time", [](const std::string& t) { return prefixed(t, "2024-01-02T03:04:05.678Z "); }},
    {"quoted", [](const std::string& t) { return prefixed(t, "> "); }},
    {"double spaced", [](const std::string& t) { return replace_all(t, "\n", "\n\n"); }},
    {"unindented",
     [](const std::string& t) {
       return with_each_line(t, [](const std::string& l) { return std::string(trim(l)); });
     }},
    {"fenced", [](const std::string& t) { return "It dies:\n```text\n" + t + "```\n"; }},
};

const std::vector<Damage> file_damage = {
    {"CRLF", [](const std::string& t) { return replace_all(t, "\n", "\r\n"); }},
    {"byte order mark", [](const std::string& t) { return "\xEF\xBB\xBF" + t; }},
    {"UTF-16", [](const std::string& t) { return "\xFF\xFE" + as_utf16(t, false); }},
    {"UTF-16 without a mark", [](const std::string& t) { return as_utf16(t, true); }},
};

std::string any_sample() { return sample_log(*rc::gen::elementOf(sample_names())); }

std::string read_in_chunks(std::string_view bytes, size_t size) {
  LogReader reader;
  for (size_t at = 0; at < bytes.size(); at += size) reader.feed(bytes.substr(at, size));
  return gist_of(reader.finish());
}

TEST(Damage, NoSingleKindChangesAnySample) {
  for (const std::string& name : sample_names()) {
    const std::string text = sample_log(name), gist = gist_of(read_log(text));
    for (const auto* kinds : {&line_damage, &file_damage}) {
      for (const auto& [kind, damage] : *kinds)
        EXPECT_EQ(gist_of(read_log(damage(text))), gist) << name << ", " << kind;
    }
  }
}

TEST(Damage, StackedKindsInAnyChunksChangeNothing) {
  EXPECT_TRUE(rc::check([] {
    const std::string text = any_sample();
    std::string damaged = text;
    for (int layers = *rc::gen::inRange(1, 4); layers > 0; --layers) {
      damaged =
          line_damage[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, line_damage.size()))].second(damaged);
    }
    damaged =
        file_damage[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, file_damage.size()))].second(damaged);
    RC_ASSERT(read_in_chunks(damaged, *rc::gen::inRange<size_t>(1, 500)) == gist_of(read_log(text)));
  }));
}

TEST(Damage, WrappingChangesNoSample) {
  for (const std::string& name : sample_names()) {
    const std::string text = sample_log(name), gist = gist_of(read_log(text));
    for (const size_t width : {64, 72, 79, 80, 96, 100, 120}) {
      EXPECT_EQ(gist_of(read_log(wrapped_at_column(text, width))), gist) << name << " at column " << width;
      EXPECT_EQ(gist_of(read_log(wrapped_at_spaces(text, width))), gist)
          << name << " at spaces within " << width;
    }
    EXPECT_EQ(gist_of(read_log(prefixed(wrapped_at_column(text, 80), "> "))), gist)
        << name << " wrapped and quoted";
  }
}

TEST(Damage, DockersJsonRecordsReadLikeTheirLines) {
  const std::string text = sample_log("heap-abort");
  const std::string records = with_each_line(text, [](const std::string& line) {
    const std::string escaped = replace_all(replace_all(line, "\"", "\\\""), "<", "\\u003c");
    return R"({"log":")" + escaped + R"(\n","stream":"stderr"})";
  });
  EXPECT_EQ(gist_of(read_log(records)), gist_of(read_log(text)));
}

TEST(Damage, AFunctionsNameIsRejoinedAfterWrappingTwice) {
  const std::string once = wrapped_at_column(sample_log("cut-dump"), 100);
  ASSERT_THAT(once, testing::Not(testing::HasSubstr("copy_shard_to_host")));
  EXPECT_THAT(gist_of(read_log(wrapped_at_column(once, 64))), testing::HasSubstr("copy_shard_to_host<run"));
}

TEST(Damage, TheLineAfterTheLongestIsNotTakenForItsRest) {
  const LogReading log = read_log(
      "step 1\nF0304 09:15:02.118273 4410 layout.cc:88] Check failed: rank == 2\nsaving the model\n");
  EXPECT_EQ(log.deaths.at(0).event.message, "Check failed: rank == 2");
}

TEST(Damage, ABarGluedToEitherEndHidesNothing) {
  const std::string bar = "Epoch 1:  40%|████      | 4/10 [00:01<00:02,  3.10it/s, loss=0.3]";
  for (const std::string& text : {bar + "free(): invalid pointer", "free(): invalid pointer" + bar,
                                  bar + "\rfree(): invalid pointer\r" + bar}) {
    EXPECT_EQ(read_log(text).deaths.at(0).event.message, "free(): invalid pointer") << text;
  }
}

TEST(Damage, CuttingALogAnywhereNeverBlamesABystander) {
  for (const char* name : {"python-3.13-segv", "native-thread"}) {
    const std::string text = sample_log(name);
    const Event whole = read_log(text).deaths.at(0).event;
    for (size_t cut = 0; cut < text.size(); cut += 3) {
      for (const std::string& part : {text.substr(0, cut), text.substr(cut)}) {
        for (const Death& death : read_log(part).deaths) {
          EXPECT_THAT(death.event.faulting_thread,
                      testing::AnyOf(FaultingThread::unknown, whole.faulting_thread))
              << part;
          EXPECT_THAT(functions_of(death.event.python_frames), testing::Not(testing::Contains("wait")))
              << part;
        }
      }
    }
  }
}

TEST(Damage, ShuffledLinesAndRandomBytesGiveSignedEventsAndPrintableText) {
  std::vector<std::string> lines;
  for (const std::string& name : sample_names()) {
    for (const std::string& line : split_lines(sample_log(name))) lines.push_back(line);
  }
  EXPECT_TRUE(rc::check([&] {
    const auto line = rc::gen::oneOf(rc::gen::elementOf(lines), rc::gen::elementOf(lines),
                                     rc::gen::arbitrary<std::string>());
    const LogReading log = read_log(join(*rc::gen::container<std::vector<std::string>>(line), "\n"));
    for (const Death& death : log.deaths) {
      RC_ASSERT(!death.event.signature.empty());
      RC_ASSERT(printable(death.event.message) == death.event.message);
      RC_ASSERT(death.event.python_frames.empty() || death.event.faulting_thread == FaultingThread::python);
    }
    RC_ASSERT(contains(triage_text(log, "-"), "crashbisect run"));
  }));
}

std::string repeated(const std::string& text, size_t bytes) {
  std::string result;
  while (result.size() < bytes) result += text;
  return result;
}

TEST(BigLogs, ACrashInTheMiddleOfAFloodOfErrorsIsFoundAtItsLine) {
  const std::string flood =
      repeated("TimeoutError: retrying\n" +
                   repeated("step 1, loss 0.25, accuracy 0.75 " + std::string(200, '.') + "\n", 4000),
               1 << 20);
  const LogReading log = read_log(flood + sample_log("heap-abort") + flood);
  const Death expected = read_log(sample_log("heap-abort")).deaths.at(0);
  EXPECT_EQ(log.deaths.at(0).event.signature, expected.event.signature);
  EXPECT_EQ(log.deaths.at(0).event.threads, expected.event.threads);
  EXPECT_EQ(log.deaths.at(0).line, split_lines(flood).size() + expected.line);
  EXPECT_TRUE(log.thinned);
}

TEST(BigLogs, WhatIsKeptDoesNotGrowWithTheLog) {
  const auto kept_of = [](int megabytes) {
    const std::string chunk = repeated(sample_log("torchrun"), 1 << 20);
    LogPrefilter prefilter;
    for (int fed = 0; fed < megabytes; ++fed) prefilter.feed(chunk);
    size_t kept = 0;
    for (const Excerpt& excerpt : prefilter.finish()) kept += excerpt.text.size();
    return kept;
  };
  EXPECT_LT(kept_of(16), size_t{1} << 20);
}

TEST(BigLogs, ALineWithoutAnEndIsCutIntoBlocks) {
  const std::string noise(1 << 20, '.');
  EXPECT_EQ(read_log(noise + "\nFatal Python error: Bus error\n" + noise).deaths.at(0).event.signal,
            "SIGBUS");
}

}  // namespace
}  // namespace crashbisect::crash

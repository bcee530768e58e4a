#include <fmt/core.h>
#include <re2/re2.h>

#include <csignal>

#include "base/process.h"
#include "base/text.h"
#include "recipe/sections.h"

namespace crashbisect::recipe {
namespace {

std::string read_signal(const Field& field) {
  if (const auto number = signal_number(trim(field.text()))) return signal_name(*number);
  const long long exit_code = parse_integer(field.scalar).value_or(0);
  // Shells report signal N as 128+N, and Python's subprocess as -N.
  const long long meant = exit_code < 0 ? (exit_code > -NSIG ? -exit_code : 0) : exit_code - 128;
  if (meant > 0 && meant < NSIG) {
    field.fail(fmt::format("{} is an exit code, not a signal (did you mean '{}'?)", exit_code,
                           signal_name(static_cast<int>(meant))));
  }
  std::vector<std::string> names;
  for (int signal = 1; signal <= SIGSYS; ++signal) names.push_back(signal_name(signal));
  field.fail(fmt::format("unknown signal {}{}; write a name such as SIGSEGV", cited(field.scalar),
                         did_you_mean(field.scalar, names)));
}

std::string read_search_pattern(const Field& field) {
  if (field.text().empty()) field.fail("an empty pattern would match everything");
  const RE2 pattern(field.scalar, RE2::Quiet);
  if (pattern.ok()) return field.scalar;
  field.fail(fmt::format("{} isn't a regular expression (RE2): {}; put \\ before a character meant as text",
                         cited(field.scalar), printable(pattern.error())));
}

}  // namespace

void add_expectation(Expectation& expect, const Field& entry) {
  if (entry.key == "hang") {
    expect.hang = entry.truth();
    return;
  }
  for (const Field& item : entry.items()) {
    if (entry.key == "message") expect.messages.push_back(read_search_pattern(item));
    if (entry.key == "frame") expect.frames.push_back(read_search_pattern(item));
    if (entry.key == "exception") expect.exceptions.push_back(read_search_pattern(item));
    if (entry.key != "signal") continue;
    for (const std::string& name : split(item.text(), ','))
      expect.signals.push_back(read_signal(item.with_text(name)));
  }
}

}  // namespace crashbisect::recipe

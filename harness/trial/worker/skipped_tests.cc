#include "trial/worker/skipped_tests.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"

namespace crashbisect::trial {
namespace {

// The test whose decorators or body hold that line. Empty for a line of the module, a class, a fixture or a
// helper, since any test of the file may have been skipped there.
std::string test_at(const std::vector<std::string>& lines, size_t number) {
  static const RE2 definition(R"(^\s*(?:async\s+)?def\s+(\w+))");
  if (number == 0 || number > lines.size()) return "";
  std::string name;
  if (trim(lines[number - 1]).starts_with('@')) {
    for (size_t at = number; at < lines.size() && !trim(lines[at]).starts_with("class "); ++at) {
      if (RE2::PartialMatch(lines[at], definition, &name)) break;
    }
    return name.starts_with("test") ? name : "";
  }
  size_t depth = std::string::npos;
  for (size_t at = number; at-- > 0;) {
    const size_t indent = lines[at].find_first_not_of(" \t");
    if (indent >= depth || lines[at][indent] == '#' || lines[at][indent] == ')') continue;
    depth = indent;
    if (RE2::PartialMatch(lines[at], definition, &name) && name.starts_with("test")) return name;
  }
  return "";
}

}  // namespace

void ask_for_skipped_tests(Launch& request) {
  static const RE2 runner(R"(py\.?test|(^|/)(make|tox|nox|[^/]*\.sh|[^/]*test[^/]*\.py)$)");
  const auto may_run_pytest = [](const std::string& word) { return RE2::PartialMatch(word, runner); };
  if (request.expected_tests.empty() && std::ranges::none_of(request.argv, may_run_pytest)) return;
  // "fE" is the default. The user's own -r comes later, and wins.
  std::string& options = request.variables["PYTEST_ADDOPTS"];
  options = (request.expected_tests.empty() ? "-rfEs" : "-rfEsp") + (options.empty() ? "" : " " + options);
}

std::vector<std::string> skipped_tests_in(std::string_view output, const fs::path& cwd) {
  static const RE2 skip(R"(^SKIP(?:PED)? \[\d+\] (.+?\.py)(?::(\d+))?: )");
  static const RE2 totals(R"(^=* ?((?:\d+ \w+(?:, )?)+|no tests ran) in [\d.]+ ?s)");
  static const RE2 ran(R"(\d (passed|failed|xpassed|errors?))");
  if (!contains(output, "SKIP") && !contains(output, " skipped") && !contains(output, "no tests ran"))
    return {};
  std::set<std::string> tests;
  std::map<std::string, std::vector<std::string>> sources;
  for (const std::string& line : split_lines(printable(output))) {
    std::string file, number, counts;
    if (RE2::PartialMatch(line, totals, &counts) && !RE2::PartialMatch(counts, ran) &&
        (contains(counts, "skipped") || contains(counts, "no tests")))
      tests.insert("::");
    if (!RE2::PartialMatch(line, skip, &file, &number)) continue;
    if (!sources.contains(file)) sources[file] = split_lines(try_read_file(cwd / file).value_or(""));
    tests.insert(fs::path(file).filename().string() +
                 "::" + test_at(sources[file], parse_integer(number).value_or(0)));
  }
  return {tests.begin(), tests.end()};
}

}  // namespace crashbisect::trial

// Applies the table of rules to text.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "crash/log/rules.h"

namespace crashbisect::crash {

enum class Proof {
  none,  // fragments that would belong to a death, had there been one
  weak,  // a program that didn't die could have printed it
  firm,
};

struct RuleMatch {
  const LogRule* rule = nullptr;
  std::string_view dialect{};  // the rule's, or the launcher that wrote the line
  size_t start = 0;
  size_t end = 0;
  std::map<std::string, std::string, std::less<>> captures{};

  // Empty if the group took no part.
  [[nodiscard]] std::string operator[](std::string_view group) const;
  // The signal's name: from the group `signal`, `number` or `status`, or the rule's own text.
  [[nodiscard]] std::string signal() const;
};

struct LineScan {
  std::optional<RuleMatch> winner{};
  // Some program's word that a child died. The line may be an exception too.
  std::optional<RuleMatch> weak_report{};
  std::vector<RuleMatch> remarks{};
};

// Indexes of the rules whose cues occur in `text`, in order. One pass over any amount of raw text.
std::vector<int> cued_rules(std::string_view text);

// `line` has no prefix or indentation. `stack_dialect` is that of the list of stacks that it may be in.
LineScan scan_line(std::string_view line, std::string_view stack_dialect = {});

}  // namespace crashbisect::crash

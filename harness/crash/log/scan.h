// Applies the table of rules to text.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "crash/log/rules.h"

namespace crashbisect::crash {

struct RuleMatch {
  const LogRule* rule = nullptr;
  size_t start = 0;
  std::map<std::string, std::string, std::less<>> captures{};

  // Empty if the group took no part.
  [[nodiscard]] std::string operator[](std::string_view group) const;
  // The signal's name: from the group `signal`, a shell's `status`, or the rule's own text.
  [[nodiscard]] std::string signal() const;
};

struct LineScan {
  std::optional<RuleMatch> winner{};
  std::vector<RuleMatch> remarks{};
};

// Indexes of the rules whose cues occur in `text`, in order. One pass over any amount of raw text.
std::vector<int> cued_rules(std::string_view text);

// `line` has no prefix or indentation.
LineScan scan_line(std::string_view line);

}  // namespace crashbisect::crash

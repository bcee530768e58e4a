// Undoes what terminals, launchers and pasting did to a log's lines.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace crashbisect::crash {

struct LogLine {
  std::string text{};    // printable, trimmed, without prefixes; never empty
  std::string source{};  // the rank or worker that its prefixes name
  size_t number = 0;
  size_t width = 0;      // in characters as pasted, prefixes included
  size_t indent = 0;     // after the prefixes
  bool stamped = false;  // a prefix gave the time
  bool ends_in_space = false;
};

enum class LogOrigin {
  captured,  // straight from a process, so nothing wrapped it
  pasted,
};

// Calls `take` for each non-blank line of `text`, cleaned up and unwrapped. `first_line` is the first line's
// number.
void for_each_log_line(std::string_view text, size_t first_line, LogOrigin origin,
                       const std::function<void(const LogLine&)>& take);

// Joins the pieces of hard-wrapped lines, if `lines` show signs of wrapping.
std::vector<LogLine> unwrap_lines(std::vector<LogLine> lines);

}  // namespace crashbisect::crash

#include "model/stack.h"

#include <algorithm>

#include "base/text.h"

namespace crashbisect::inline model {

std::string brief_function_name(std::string_view function) {
  // Rust's "<T as Trait>::method" has its subject between the brackets.
  if (function.starts_with('<')) return std::string(function);
  std::string name;
  int depth = 0;
  for (const char c : replace_all(function, "(anonymous namespace)::", "")) {
    const std::string_view last_part = std::string_view(name).substr(name.rfind(':') + 1);
    const bool in_operator = depth == 0 && last_part.starts_with("operator") &&
                             (last_part == "operator" || last_part == "operator(" ||
                              (c != '(' && last_part.find_first_not_of("<>=-", 8) == std::string::npos));
    if (!in_operator && (c == '<' || c == '(')) {
      if (depth++ == 0 && c == '<') name += "<...>";
    } else if ((c == '>' || c == ')') && depth > 0) {
      --depth;
    } else if (depth == 0) {
      name += c;
    }
  }
  name = replace_all(name, " const", "");
  const size_t end = std::min(name.find("operator"), name.find(" ["));
  return name.substr(name.substr(0, end).rfind(' ') + 1);
}

}  // namespace crashbisect::inline model

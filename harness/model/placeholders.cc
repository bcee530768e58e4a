#include "model/placeholders.h"

#include <re2/re2.h>

#include <functional>

namespace crashbisect::inline model {
namespace {

// Rewrites `text`, giving each {name} to `replacement`.
std::string rewrite_placeholders(std::string_view text,
                                 const std::function<std::string(const std::string&)>& replacement) {
  static const RE2 placeholder(R"(\{(\{[A-Za-z_][\w.-]*\})\}|\{([A-Za-z_][\w.-]*)\})");
  std::string result;
  for (size_t brace = text.find('{'); brace != std::string_view::npos; brace = text.find('{')) {
    result.append(text.substr(0, brace));
    re2::StringPiece rest(text.data() + brace, text.size() - brace);
    std::string escaped, name;
    if (RE2::Consume(&rest, placeholder, &escaped, &name)) {
      result += name.empty() ? escaped : replacement(name);
    } else {
      result += '{';
      rest.remove_prefix(1);
    }
    text = {rest.data(), rest.size()};
  }
  return result.append(text);
}

}  // namespace

std::vector<std::string> placeholders_in(std::string_view text) {
  std::vector<std::string> names;
  rewrite_placeholders(text, [&](const std::string& name) { return names.emplace_back(name); });
  return names;
}

std::string expand_placeholders(std::string_view text, const std::map<std::string, std::string>& values) {
  return rewrite_placeholders(text, [&](const std::string& name) {
    const auto value = values.find(name);
    return value != values.end() ? value->second : '{' + name + '}';
  });
}

}  // namespace crashbisect::inline model

#include "crash/init/metadata.h"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace crashbisect::crash {
namespace {

// The block's TOML, after blank lines that keep the script's line numbers. Empty if there is no block.
std::string metadata_block(std::string_view source, const std::string& name) {
  std::vector<std::string> lines = split_lines(source);
  for (std::string& line : lines) line.erase(line.find_last_not_of(" \t") + 1);
  const auto opening = std::find(lines.begin(), lines.end(), "# /// script");
  if (opening == lines.end()) return {};
  const size_t number = opening - lines.begin() + 1;
  // The block ends at the last closing line of its run of comments.
  auto closing = lines.end();
  for (auto line = opening + 1; line != lines.end() && (*line == "#" || line->starts_with("# ")); ++line) {
    if (*line == "# ///") closing = line;
  }
  if (closing == lines.end()) {
    throw UserError(
        fmt::format("{}:{}: the script's metadata never ends; begin each of its lines with '# ', and "
                    "close it with '# ///'",
                    name, number));
  }
  if (std::find(opening + 1, lines.end(), "# /// script") != lines.end()) {
    throw UserError(fmt::format("{}:{}: the script has two blocks of metadata; merge them", name, number));
  }
  std::string block(number, '\n');
  for (auto line = opening + 1; line != closing; ++line)
    block += line->substr(std::min<size_t>(2, line->size())) + "\n";
  return block;
}

}  // namespace

ScriptNeeds read_inline_metadata(std::string_view source, const std::string& name) {
  const std::string block = metadata_block(source, name);
  if (block.empty()) return {};
  toml::table table;
  try {
    table = toml::parse(block);
  } catch (const toml::parse_error& error) {
    throw UserError(fmt::format("{}:{}: the script's metadata isn't valid TOML: {}", name,
                                error.source().begin.line, error.description()));
  }
  const auto text_of = [&](const toml::node& node, std::string_view rule) {
    if (!node.is_string()) throw UserError(fmt::format("{}:{}: {}", name, node.source().begin.line, rule));
    return node.as_string()->get();
  };
  ScriptNeeds needs{.declared = true};
  if (const toml::node* dependencies = table.get("dependencies")) {
    constexpr std::string_view rule = "'dependencies' is a list of strings, such as [\"numpy<2\"]";
    if (!dependencies->is_array())
      throw UserError(fmt::format("{}:{}: {}", name, dependencies->source().begin.line, rule));
    for (const toml::node& item : *dependencies->as_array())
      needs.requirements.push_back(text_of(item, rule));
  }
  if (const toml::node* python = table.get("requires-python")) {
    needs.requires_python = text_of(*python, "'requires-python' is a string, such as \">=3.9\"");
  }
  if (const toml::table* uv = table["tool"]["uv"].as_table()) {
    constexpr size_t day_length = 10;
    for (const auto& [key, value] : *uv) {
      const std::string text = value.value_or(std::string());
      if (key.str() == "exclude-newer" && text.size() >= day_length && text[4] == '-') {
        needs.as_of = text.substr(0, day_length);
      } else {
        needs.unread_settings.push_back("tool.uv." + std::string(key.str()));
      }
    }
  }
  return needs;
}

}  // namespace crashbisect::crash

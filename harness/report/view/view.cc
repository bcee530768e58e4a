#include "report/view/view.h"

#include <re2/re2.h>

#include <kainjow/mustache.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "report/view/escape.h"

namespace crashbisect::report {
namespace {

namespace mustache = kainjow::mustache;

constexpr std::string_view template_folder = "report/embedded/";

// The engine keeps the line of a section that is skipped, and drops blank lines that follow a tag. So it is
// shown no line ends, and the lines that hold only a tag are taken out here, as the specification wants.
constexpr std::string_view hidden_newline = "\x02";

std::string hide_newlines(std::string source) {
  static const RE2 lone_tag(R"((?m)^(\{\{[#^/>]\w+\}\})\n)");
  RE2::GlobalReplace(&source, lone_tag, "\\1");
  return replace_all(source, "\n", hidden_newline);
}

mustache::data template_data(const View& view) {
  mustache::data data;
  for (const auto& [name, text] : view.texts) {
    data.set(name, text.empty() ? mustache::data(false) : mustache::data(text));
  }
  for (const auto& [name, items] : view.lists) {
    mustache::list list;
    for (const auto& item : items) list.push_back(template_data(item));
    data[name] = mustache::data(list);
    data.set("has_" + name, !items.empty());
  }
  return data;
}

std::string template_source(std::string_view name) {
  return std::string(embedded_file(std::string(template_folder).append(name)));
}

std::string render_source(const std::string& source, const View& view, Escape escape) {
  auto data = template_data(view);
  for (const auto& file : embedded_files()) {
    if (!file.name.starts_with(template_folder)) continue;
    // The engine reads a dot in a name as a step into an object.
    data.set(replace_all(file.name.substr(template_folder.size()), ".", "_"),
             mustache::partial([&file] { return hide_newlines(std::string(file.content)); }));
  }
  mustache::mustache engine(hide_newlines(source));
  engine.set_custom_escape(escape);
  auto text = engine.render(data);
  invariant(engine.is_valid(), engine.error_message());
  return replace_all(text, hidden_newline, "\n");
}

}  // namespace

View& View::set(const std::string& name, std::string text) {
  texts[name] = std::move(text);
  return *this;
}

View& View::number(const std::string& name, long long value) { return set(name, std::to_string(value)); }

View& View::flag(const std::string& name, bool on) { return set(name, on ? "yes" : ""); }

View& View::add(const std::string& name, View item) {
  lists[name].push_back(std::move(item));
  return *this;
}

View& View::list(const std::string& name, const std::vector<std::string>& items) {
  lists[name].clear();
  for (const auto& item : items) add(name, View().set("text", item));
  return *this;
}

std::string render_template(std::string_view name, const View& view, Escape escape) {
  return render_source(template_source(name), view, escape);
}

std::vector<std::string> render_prose(std::string_view name, const View& view) {
  // A line that begins with spaces continues the one above.
  auto source = replace_all(template_source(name), "\n  ", "");
  source = replace_all(source, "`", literal_mark);
  std::vector<std::string> paragraphs;
  for (const auto& line : split_lines(render_source(source, view, on_one_line))) {
    if (!trim(line).empty()) paragraphs.emplace_back(trim(line));
  }
  return paragraphs;
}

}  // namespace crashbisect::report

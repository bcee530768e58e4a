#include "report/view/view.h"

#include "base/files.h"
#include "base/text.h"
#include "report/view/escape.h"
#include "report/view/template.h"

namespace crashbisect::report {
namespace {

std::string template_source(std::string_view name) {
  return std::string(embedded_file(std::string("report/embedded/").append(name)));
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
  return fill_template(template_source(name), view, escape);
}

std::vector<std::string> render_prose(std::string_view name, const View& view) {
  // A line that begins with spaces continues the one above.
  auto source = replace_all(template_source(name), "\n  ", "");
  source = replace_all(source, "`", literal_mark);
  std::vector<std::string> paragraphs;
  for (const auto& line : split_lines(fill_template(source, view, on_one_line))) {
    if (!trim(line).empty()) paragraphs.emplace_back(trim(line));
  }
  return paragraphs;
}

}  // namespace crashbisect::report

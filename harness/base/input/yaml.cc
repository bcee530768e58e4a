#include "base/input/yaml.h"

#include <fmt/format.h>
#include <re2/re2.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <map>
#include <optional>
#include <sstream>

#include "base/text.h"
#include "base/units.h"

namespace crashbisect::inline base {
namespace {

// The library's own tree hides duplicate keys and lets aliases grow without bound, so we build ours from
// its events.
class FieldBuilder : public YAML::EventHandler {
 public:
  explicit FieldBuilder(const InputPlace& file) : file_(file), root_{.place = file, .key_place = file} {}

  Field take() { return std::move(root_); }
  [[nodiscard]] InputPlace at(const YAML::Mark& mark) const {
    return {file_.file, mark.line + 1, mark.column + 1};
  }

  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    begin(Field::Kind::null, mark, anchor);
    end();
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (tag.size() > 1 && !tag.starts_with("tag:yaml.org,")) {
      at(mark).fail(fmt::format("YAML reads {} as a tag; put text that begins with ! in quotes", cited(tag)));
    }
    if (value.find('\0') != std::string::npos) at(mark).fail("text can't hold a NUL character");
    begin(Field::Kind::scalar, mark, anchor);
    open_.back().field.scalar = value;
    grow({0, value.size()}, mark);
    end();
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) at(mark).fail("this alias stands inside its own anchor");
    check_depth(open_.size() + found->second.height, mark);
    grow(found->second.size, mark);
    attach(found->second.field, found->second.height);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    begin(Field::Kind::list, mark, anchor);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    begin(Field::Kind::map, mark, anchor);
  }
  void OnMapEnd() override { end(); }

 private:
  struct Size {
    size_t values = 0;
    size_t bytes = 0;
  };
  struct Open {
    Field field{};
    YAML::anchor_t anchor = YAML::NullAnchor;
    Size before{};
    size_t height = 1;
    std::optional<Field> key{};  // of a map, while its value is read
  };
  struct Anchored {
    Field field;
    Size size;
    size_t height;
  };

  void check_depth(size_t depth, const YAML::Mark& mark) const {
    if (depth <= max_yaml_depth) return;
    at(mark).fail(fmt::format("the nesting is too deep: the limit is {} levels", max_yaml_depth));
  }

  void grow(Size more, const YAML::Mark& mark) {
    size_.values += more.values;
    size_.bytes += more.bytes;
    if (size_.values <= max_yaml_values && size_.bytes <= max_input_bytes) return;
    at(mark).fail(
        fmt::format("the file is too large with its aliases expanded: the limit is {} values and {}",
                    max_yaml_values, format_size(max_input_bytes)));
  }

  void begin(Field::Kind kind, const YAML::Mark& mark, YAML::anchor_t anchor) {
    check_depth(open_.size() + 1, mark);
    open_.push_back({.field = {.kind = kind, .place = at(mark), .key_place = at(mark)},
                     .anchor = anchor,
                     .before = size_});
    grow({1, 0}, mark);
  }

  void end() {
    Open done = std::move(open_.back());
    open_.pop_back();
    if (done.field.kind == Field::Kind::map) settle_keys(done.field);
    if (done.anchor != YAML::NullAnchor) {
      const Size size{size_.values - done.before.values, size_.bytes - done.before.bytes};
      anchors_.insert_or_assign(done.anchor, Anchored{done.field, size, done.height});
    }
    attach(std::move(done.field), done.height);
  }

  void attach(Field field, size_t height) {
    if (open_.empty()) {
      if (field.kind == Field::Kind::null) return;
      if (root_.kind != Field::Kind::null)
        field.fail("a second YAML document begins here; keep one in a file");
      root_ = std::move(field);
      return;
    }
    Open& parent = open_.back();
    parent.height = std::max(parent.height, height + 1);
    if (parent.field.kind == Field::Kind::map && !parent.key) {
      if (field.kind != Field::Kind::scalar)
        field.fail("a key must be text; put text that has braces in quotes");
      if (field.scalar.size() > 256) field.fail("the key is too long: the limit is 256 bytes");
      parent.key = std::move(field);
      return;
    }
    field.key = parent.key ? parent.key->scalar : "";
    field.key_place = parent.key ? parent.key->place : field.place;
    // The library places a missing value at whatever comes next.
    if (field.kind == Field::Kind::null) field.place = field.key_place;
    parent.key.reset();
    parent.field.children.push_back(std::move(field));
  }

  // Refuses duplicates, and adds what `<<` brings unless the map has it.
  static void settle_keys(Field& map) {
    std::map<std::string, int> lines;
    for (const Field& entry : map.children) {
      const auto [first, fresh] = lines.emplace(entry.key, entry.key_place.line);
      if (fresh) continue;
      entry.key_place.fail(fmt::format("duplicate key {}: line {} has it too; keep one of them",
                                       cited(entry.key), first->second));
    }
    if (!lines.contains("<<")) return;
    std::vector<Field> settled;
    for (Field& entry : map.children) {
      if (entry.key != "<<") {
        settled.push_back(std::move(entry));
        continue;
      }
      for (const Field& source : entry.kind == Field::Kind::list ? entry.children : std::vector{entry}) {
        if (source.kind != Field::Kind::map) source.fail("'<<' merges maps; write <<: *ANCHOR");
        for (const Field& merged : source.children) {
          if (lines.emplace(merged.key, 0).second) settled.push_back(merged);
        }
      }
    }
    map.children = std::move(settled);
  }

  InputPlace file_;
  Field root_;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, Anchored> anchors_;
  Size size_;
};

// yaml-cpp treats a tab as no indentation, which silently moves keys to another map.
void check_indentation(const InputText& input) {
  static const RE2 opens_block(R"([:-]\s+([&!]\S+\s+)*[|>][-+0-9]*\s*(#.*)?$)");
  size_t block_indent = std::string::npos;  // of the line that opened the block of text that we are in
  int number = 0;
  for (const std::string& line : split_lines(input.text)) {
    ++number;
    const size_t spaces = line.find_first_not_of(' ');
    if (trim(line).empty() || trim(line).starts_with('#') || spaces > block_indent) continue;
    const InputPlace place{input.place.file, number, static_cast<int>(spaces) + 1};
    if (line[spaces] == '\t') place.fail("this line is indented with a tab, which YAML forbids; use spaces");
    if (line.compare(spaces, 2, "\xC2\xA0") == 0) {
      place.fail("this line is indented with a no-break space, as web pages have them; use plain spaces");
    }
    if (const size_t colon = line.find(':');
        colon != std::string::npos && line.compare(colon + 1, 2, "\xC2\xA0") == 0) {
      place.fail("a no-break space follows this key, as web pages have them; use a plain space");
    }
    const bool opens = line.find_first_of("|>") != std::string::npos && RE2::PartialMatch(line, opens_block);
    block_indent = opens ? spaces : std::string::npos;
  }
}

std::string explain_syntax(const std::string& message) {
  static const std::map<std::string, std::string> mends{
      {YAML::ErrorMsg::MAP_VALUE, "check the indentation, and put text that has ': ' in quotes"},
      {YAML::ErrorMsg::END_OF_MAP, "check the indentation, and put text that begins with { or [ in quotes"},
      {YAML::ErrorMsg::END_OF_SEQ, "check the indentation, and put text that begins with { or [ in quotes"},
      {YAML::ErrorMsg::END_OF_SEQ_FLOW, "close the [, and put items that have braces or brackets in quotes"},
      {YAML::ErrorMsg::END_OF_MAP_FLOW, "close the {, and put text that has braces or brackets in quotes"},
      {YAML::ErrorMsg::UNKNOWN_ANCHOR,
       "define it above with &NAME, or put text that begins with * in quotes"},
      {YAML::ErrorMsg::INVALID_ESCAPE, "put text that has backslashes in single quotes"},
  };
  for (const auto& [start, mend] : mends) {
    if (message.starts_with(start)) return fmt::format("{}; {}", printable(message), mend);
  }
  return printable(message);
}

// JSON writes a character beyond U+FFFF as two escapes, and YAML as one.
std::string without_surrogates(const std::string& text) {
  static const RE2 pair(R"((?is)(.*?)\\u(d[89ab][0-9a-f]{2})\\u(d[c-f][0-9a-f]{2}))");
  re2::StringPiece rest(text);
  std::string result;
  std::string before;
  for (unsigned high = 0, low = 0; RE2::Consume(&rest, pair, &before, RE2::Hex(&high), RE2::Hex(&low));)
    result += fmt::format("{}\\U{:08x}", before, 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff));
  return result.append(rest.data(), rest.size());
}

}  // namespace

Field parse_yaml(const InputText& input) {
  if (input.text.size() > max_yaml_bytes) {
    input.place.fail(fmt::format("the file is too large: the limit is {}", format_size(max_yaml_bytes)));
  }
  const bool json = trim(input.text).starts_with('[') || trim(input.text).starts_with('{');
  if (!json) check_indentation(input);
  std::string text = json ? without_surrogates(replace_all(input.text, "\t", " ")) : input.text;
  // Text copied from a Markdown page comes with its fences.
  static const RE2 fence("(?m)^```.*");
  RE2::GlobalReplace(&text, fence, "");
  std::istringstream stream(text);
  FieldBuilder builder(input.place);
  try {
    YAML::Parser parser(stream);
    // After a stray comma the library finds empty documents for ever.
    for (int documents = 1; parser.HandleNextDocument(builder); ++documents) {
      if (documents > 3) input.place.fail("this isn't valid YAML: look for a stray comma or '---'");
    }
  } catch (const YAML::Exception& error) {
    builder.at(error.mark).fail("this isn't valid YAML: " + explain_syntax(error.msg));
  }
  return builder.take();
}

std::string quoted_for_yaml(std::string_view text) {
  YAML::Emitter out;
  out << YAML::DoubleQuoted << valid_utf8(text);
  // Editors and YAML 1.1 take these two characters for line breaks.
  return replace_all(replace_all(out.c_str(), "\u2028", "\\u2028"), "\u2029", "\\u2029");
}

}  // namespace crashbisect::inline base

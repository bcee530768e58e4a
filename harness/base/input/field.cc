#include "base/input/field.h"

#include <fmt/format.h>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"

namespace crashbisect::inline base {
namespace {

std::string subject_of(const Field& field) { return field.key.empty() ? "this" : cited(field.key); }

}  // namespace

std::string cited(std::string_view text) {
  constexpr size_t longest = 200;
  const std::string shown = replace_all(printable(text.substr(0, longest)), "\n", "\\n");
  return fmt::format("'{}{}'", shown, text.size() > longest ? "..." : "");
}

std::string InputPlace::text() const {
  return line == 0 ? file->name : fmt::format("{}:{}:{}", file->name, line, column);
}

void InputPlace::fail(std::string_view cause) const { throw UserError(fmt::format("{}: {}", text(), cause)); }

Field Field::of_flag(const std::string& flag, std::string value) {
  const InputPlace place{std::make_shared<InputFile>(InputFile{flag, fs::current_path()})};
  return {.kind = Kind::scalar, .scalar = std::move(value), .place = place, .key_place = place};
}

Field Field::with_text(std::string value) const {
  return {
      .kind = Kind::scalar, .scalar = std::move(value), .place = place, .key = key, .key_place = key_place};
}

Field Field::key_field() const {
  return {.kind = Kind::scalar, .scalar = key, .place = key_place, .key_place = key_place};
}

const std::string& Field::text() const {
  if (kind == Kind::scalar) return scalar;
  if (kind == Kind::null)
    fail(subject_of(*this) + " lacks a value; if you mean the word null, put it in quotes");
  if (kind == Kind::list) fail(subject_of(*this) + " takes one value here, not a list");
  if (children.size() == 1 && children[0].kind == Kind::null) {
    fail(fmt::format("YAML reads this as a map; if you mean the placeholder {}, put it in quotes",
                     cited("{" + children[0].key + "}")));
  }
  fail(subject_of(*this) + " takes text here, not a map; put text that has ': ' or braces in quotes");
}

bool Field::truth() const {
  const std::string word = lower(text());
  if (word == "true" || word == "yes" || word == "on" || word == "1") return true;
  if (word == "false" || word == "no" || word == "off" || word == "0") return false;
  fail(fmt::format("{} is neither true nor false", cited(scalar)));
}

std::string Field::path() const {
  std::string typed = text();
  if (typed.empty()) fail("the path is empty");
  if (typed == "~" || typed.starts_with("~/")) typed.replace(0, 1, variable("HOME").value_or("~"));
  std::string full = (place.file->folder / typed).lexically_normal().string();
  if (full.size() > 1 && full.back() == '/') full.pop_back();
  return full;
}

std::string Field::existing_path() const {
  const fs::path full = path();
  std::error_code failure;
  if (fs::exists(full, failure)) return full.string();
  if (failure) fail(fmt::format("can't reach {}: {}", cited(full.string()), failure.message()));
  std::vector<std::string> siblings;
  for (fs::directory_iterator it(full.parent_path(), failure), end;
       !failure && it != end && siblings.size() < 1000; it.increment(failure)) {
    siblings.push_back(it->path().filename().string());
  }
  fail(fmt::format("{} doesn't exist{}", cited(full.string()),
                   did_you_mean(full.filename().string(), siblings)));
}

std::vector<Field> Field::items() const {
  if (kind == Kind::null) return {};
  if (kind == Kind::scalar) return {*this};
  if (kind == Kind::map)
    fail(subject_of(*this) + " takes a list, not a map; write [A, B], or one '- ITEM' a line");
  std::vector<Field> named = children;
  for (Field& item : named) item.key = key;
  return named;
}

std::vector<std::string> Field::texts() const {
  std::vector<std::string> all;
  for (const Field& item : items()) all.push_back(item.text());
  return all;
}

const std::vector<Field>& Field::entries() const {
  if (kind == Kind::map || kind == Kind::null) return children;
  fail(fmt::format("{} takes 'KEY: VALUE' entries, with a space after each colon, not {}", subject_of(*this),
                   kind == Kind::list ? "a list" : cited(scalar)));
}

const Field* Field::find(std::string_view name) const {
  for (const Field& entry : entries()) {
    if (entry.key == name && entry.kind != Kind::null) return &entry;
  }
  return nullptr;
}

std::string Field::text_at(std::string_view name) const {
  const Field* entry = find(name);
  return entry ? entry->text() : "";
}

std::vector<Field> Field::items_at(std::string_view name) const {
  const Field* entry = find(name);
  return entry ? entry->items() : std::vector<Field>{};
}

}  // namespace crashbisect::inline base

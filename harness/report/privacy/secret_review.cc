#include "report/privacy/secret_review.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <set>
#include <vector>

#include "report/view/labels.h"

namespace crashbisect::report {
namespace {

// Random letters and digits change between lower case, upper case and digits at about 6 places in 10. Names
// such as Float32ArrayToUtf8 do at up to 4, but have words. Hashes have only one case.
bool looks_random(const std::string& word) {
  static const RE2 has_word_or_symbol(R"([a-z]{7}|^_Z|__)");
  constexpr double least_changes = 0.45;
  const auto kind = [](unsigned char c) { return std::islower(c) != 0 ? 0 : std::isupper(c) != 0 ? 1 : 2; };
  const auto has = [&](int wanted) {
    return std::ranges::any_of(word, [&](char c) { return kind(c) == wanted; });
  };
  const bool has_digit = std::ranges::any_of(word, [](unsigned char c) { return std::isdigit(c) != 0; });
  if (!has(0) || !has(1) || !has_digit || RE2::PartialMatch(word, has_word_or_symbol)) return false;
  int changes = 0;
  for (size_t at = 1; at < word.size(); ++at) changes += kind(word[at - 1]) != kind(word[at]);
  return changes >= least_changes * static_cast<double>(word.size());
}

}  // namespace

std::string review_secrets(const std::map<std::string, std::string>& files) {
  static const RE2 mark(R"(\[secret:([\w.-]+))", RE2::Latin1);
  static const RE2 long_word(R"(\b([A-Za-z0-9+]{20,200})\b)", RE2::Latin1);
  constexpr size_t shown_characters = 6;
  std::set<std::string> masked;
  std::map<std::string, std::string> doubtful;  // a word -> the first file that has it
  for (const auto& [name, content] : files) {
    re2::StringPiece rest(content);
    for (std::string word; RE2::FindAndConsume(&rest, mark, &word);) masked.insert(word);
    rest = content;
    for (std::string word; RE2::FindAndConsume(&rest, long_word, &word);) {
      if (looks_random(word)) doubtful.emplace(word, name);
    }
  }
  std::vector<std::string> places;
  for (const auto& [word, name] : doubtful)
    places.push_back(fmt::format("{}... in {}", word.substr(0, shown_characters), name));
  std::string text;
  if (!masked.empty())
    text += fmt::format("Masked as secrets: {}.\n", in_words({masked.begin(), masked.end()}, "and", 12));
  if (!places.empty())
    text += fmt::format("Not masked, but random enough to be a secret: {}. Check before you post.\n",
                        in_words(places, "and", 6));
  return text;
}

}  // namespace crashbisect::report

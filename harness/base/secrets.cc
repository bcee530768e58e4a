#include "base/secrets.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"

namespace crashbisect::inline base {
namespace {

using KnownSecrets = std::vector<std::pair<std::string, std::string>>;

constexpr std::string_view secret_mark = "[secret:";
// Shorter values turn up by chance in ordinary output, where masking them would garble the evidence.
constexpr size_t shortest_secret = 6;

struct SecretSpan {
  size_t begin = 0;
  size_t end = 0;
  std::string name;
};

bool is_one_of_words(std::string_view word, std::string_view words) {
  return contains(words, " " + std::string(word) + " ");
}

// "apiKey" and "--api-key" both give "API_KEY", so that a variable of that name can supply the value again.
std::string as_variable_name(std::string_view name) {
  std::string result;
  unsigned char previous = 0;
  for (const unsigned char c : name) {
    const bool new_word =
        std::isalnum(previous) == 0 || (std::islower(previous) != 0 && std::isupper(c) != 0);
    if (std::isalnum(c) != 0) {
      if (new_word && !result.empty()) result += '_';
      result += static_cast<char>(std::toupper(c));
    }
    previous = c;
  }
  return result;
}

bool is_trivial_value(const std::string& value) {
  if (value.size() < shortest_secret || contains(value, secret_mark)) return true;
  if (is_one_of_words(lower(value), " enabled disabled default required optional ")) return true;
  if (value.size() < 8 && parse_number(value)) return true;
  if (value.front() == '{' && value.back() == '}' && !contains(value, ":")) return true;  // a placeholder
  return value.front() == '/' && access(value.c_str(), F_OK) == 0;  // where the secret is, not the secret
}

const RE2& secret_shapes() {
  static const RE2 pattern(
      R"(\b(hf_[A-Za-z0-9]{30,}|gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,})"
      R"(|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{35}|ya29\.[\w.-]{20,}|xox[abprs]-[\w-]{10,}|sk-[\w-]{32,})"
      R"(|npm_\w{36}|[rs]k_live_\w{20,}|dapi[0-9a-f]{32}|gsk_\w{40,}|r8_\w{37}|T\w{8,}/B\w{8,}/\w{24})"
      R"(|pypi-[\w-]{50,}|eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}))"
      R"(|(?i:authorization)\\?["']?[:=] *\\?["']?(?i:bearer|basic|token) +([\w.~+/=-]{8,}))"
      R"(|[?&](?i:(?:access_|private_|x-amz-security-)?token|api_?key|password|sig|(?:x-amz-|x-goog-)?signature))"
      R"(=([\w.~+/%=-]{6,}))"
      R"(|-----BEGIN [A-Z ]*PRIVATE KEY-----((?:[A-Za-z0-9+/=\s]|\\n){64,}))",
      RE2::Latin1);
  return pattern;
}

void find_secret_shapes(std::string_view text, std::vector<SecretSpan>& spans) {
  const re2::StringPiece whole(text.data(), text.size());
  re2::StringPiece groups[5];
  for (size_t at = 0; secret_shapes().Match(whole, at, text.size(), RE2::UNANCHORED, groups, 5);) {
    const auto& found =
        *std::find_if(groups + 1, groups + 5, [](const auto& group) { return !group.empty(); });
    const auto begin = static_cast<size_t>(found.data() - text.data());
    at = begin + found.size();
    spans.push_back({begin, at, "TOKEN"});
  }
}

// "key", "token" and the like also name columns, cache entries and pieces of text. These names don't.
bool names_only_secrets(std::string_view name) {
  static const RE2 pattern(
      "(?i)secret|passw|passphrase|pwd|_pass$|credential|cookie|api.?key|(access|private|account|"
      "subscription|signing|encryption|license).?key"
      "|(hf|hub|api|access|auth|bearer|refresh|session|github|gh|gitlab|slack|bot|security).?token");
  return RE2::PartialMatch(as_variable_name(name), pattern);
}

// Whether a value that follows a secret-like name in some text is a secret, rather than a word, a reference
// or code.
bool is_secret_value(const std::string& name, const std::string& value, bool quoted) {
  static const RE2 reference(R"([$<%*{\[].*|(?i:none|null|true|false)\W*)", RE2::Latin1);
  static const RE2 variable_name(R"([A-Z]+(_[A-Z]+)+)");
  static const RE2 variable(R"([A-Za-z_][A-Za-z_.]*)");
  static const RE2 random(R"([\w+/=.~-]*(\d[\w+/=.~-]*[A-Za-z]|[A-Za-z][\w+/=.~-]*\d)[\w+/=.~-]*)");
  constexpr size_t shortest_random = 12;
  if (is_trivial_value(value) || RE2::FullMatch(value, reference)) return false;
  // As in API_KEY_VARIABLE = "OPENAI_API_KEY".
  if (RE2::FullMatch(value, variable_name) && looks_secret(value)) return false;
  if (!names_only_secrets(name)) return value.size() >= shortest_random && RE2::FullMatch(value, random);
  // As in login(password=args.password).
  return quoted || !RE2::FullMatch(value, variable) || !(looks_secret(value) || contains(value, "."));
}

// Whether `text` is Python code that gives `word` a value, so that in password=word it is only a variable.
bool defines_variable(std::string_view text, std::string_view word) {
  static const RE2 identifier(R"([A-Za-z_]\w*)");
  if (!RE2::FullMatch({word.data(), word.size()}, identifier) || text.find(word) == text.rfind(word))
    return false;
  const RE2 definition(
      replace_all(R"((?m)^[ \t]*(?:(?:\w+, *)*@(?:, *\w+)* *=[^=]|(?:from [\w.]+ )?import [\w., ]*\b@\b)"
                  R"(|for [\w, ]*\b@\b[\w, ]* in |with .* as @:|def \w+\((?:[^)]*,)?\s*@\b))",
                  "@", word),
      RE2::Latin1);
  return RE2::PartialMatch({text.data(), text.size()}, definition);
}

// A secret-like name, a separator and a value: in configuration files, source code, printed objects, headers,
// query strings and command lines alike.
void find_named_secrets(std::string_view text, std::vector<SecretSpan>& spans) {
  static const RE2 pattern(
      R"re((?i)([\w.-]{0,40}(?:key|token|secret|pass|pwd|auth|credential|cookie|dsn|_pat)[\w.-]{0,40})(\\*["']?\]?[ \t]*(?::=|=>|[:=>])[ \t]*|[ \t]+))re"
      R"re((?:\\*"((?:[^"\\\n]|\\+[^"\\\n])*)|\\*'((?:[^'\\\n]|\\+[^'\\\n])*)|([^\s"'\\,;&<(){}\[\]]+)([(\[]?)))re",
      RE2::Latin1);
  const re2::StringPiece whole(text.data(), text.size());
  re2::StringPiece groups[7];
  for (size_t at = 0; pattern.Match(whole, at, text.size(), RE2::UNANCHORED, groups, 7);) {
    // The n of a printed "\n" is no part of the name.
    const bool after_escape = groups[1].data() > text.data() && groups[1].data()[-1] == '\\';
    const std::string name(groups[1].data() + after_escape, groups[1].size() - after_escape);
    const re2::StringPiece value = !groups[3].empty()   ? groups[3]
                                   : !groups[4].empty() ? groups[4]
                                                        : groups[5];
    at = static_cast<size_t>(groups[2].end() - text.data());
    // Only an option, or a line of .netrc, has a bare space before its value.
    const bool spaced = trim({groups[2].data(), groups[2].size()}).empty();
    const bool separated = !spaced || (name.starts_with("--") && !value.starts_with("-")) ||
                           (name == "password" && contains(text, "machine ") && contains(text, "login "));
    if (!separated || value.empty() || !groups[6].empty() || value.starts_with("=") ||
        !(looks_secret(name) || lower(name) == "key"))
      continue;
    if (!is_secret_value(name, std::string(value.data(), value.size()), groups[5].empty())) continue;
    if (!groups[5].empty() && defines_variable(text, {value.data(), value.size()})) continue;
    const auto begin = static_cast<size_t>(value.data() - text.data());
    spans.push_back({begin, at = begin + value.size(), as_variable_name(name)});
  }
}

// The "user:password" of each URL. It ends at the last @, since people leave those in passwords unescaped.
void find_url_credentials(std::string_view text, std::vector<SecretSpan>& spans) {
  for (size_t at = text.find("://"); at != std::string_view::npos; at = text.find("://", at)) {
    at += 3;
    const auto authority = text.substr(at, text.find_first_of("/\"<>\\ \t\r\n", at) - at);
    const size_t length = authority.rfind('@');
    if (length == std::string_view::npos || length == 0 || authority.substr(0, length) == "git") continue;
    // As in f"https://{user}:{password}@host".
    static const RE2 placeholder(R"((?:[^:]*:)?\$?\{[\w.]+\})", RE2::Latin1);
    if (RE2::FullMatch({authority.data(), length}, placeholder)) continue;
    spans.push_back({at, at + length, "URL_PASSWORD"});
  }
}

const std::string* value_named(const KnownSecrets& known, const std::string& name) {
  const auto found = std::ranges::find(known, name, &KnownSecrets::value_type::first);
  return found == known.end() ? nullptr : &found->second;
}

void insert_secret(KnownSecrets& known, const std::string& name, const std::string& value) {
  const auto is_shorter = [&](const auto& other) { return other.second.size() < value.size(); };
  known.emplace(std::ranges::find_if(known, is_shorter), name, value);
}

// Each value gets a name of its own (TOKEN, TOKEN~2), so that masking can be undone.
void remember_secret(KnownSecrets& known, const std::string& name, const std::string& value) {
  if (contains(value, secret_mark) || std::ranges::count(known, value, &KnownSecrets::value_type::second) > 0)
    return;
  std::set<std::string_view> taken;
  for (const auto& [other, other_value] : known) {
    if (other.starts_with(name)) taken.insert(other);
  }
  std::string unused = name;
  for (int number = 2; taken.contains(unused); ++number) unused = name + "~" + std::to_string(number);
  insert_secret(known, unused, value);
}

void learn_secret_value(KnownSecrets& known, const std::string& name, const std::string& value) {
  // As in --data-key input_ids, which names a column.
  static const RE2 word(R"([a-z_]+)");
  if (is_trivial_value(value) ||
      (name.ends_with("KEY") && !names_only_secrets(name) && RE2::FullMatch(value, word)))
    return;
  remember_secret(known, name, value);
  // As JSON and Python's repr print it.
  const auto escaped = replace_all(replace_all(value, "\\", "\\\\"), "\n", "\\n");
  remember_secret(known, name, replace_all(escaped, "\"", "\\\""));
  remember_secret(known, name, escaped);
}

// `name` is empty where the text has none of its own.
void learn_secrets_within(KnownSecrets& known, const std::string& name, const std::string& text) {
  std::vector<SecretSpan> spans;
  find_url_credentials(text, spans);
  find_secret_shapes(text, spans);
  find_named_secrets(text, spans);
  // A text with more is a table of data. Every known value is searched for in every later text.
  constexpr size_t most_in_one_text = 200;
  spans.resize(std::min(spans.size(), most_in_one_text));
  for (const auto& span : spans) {
    const auto& label = name.empty() ? span.name : name;
    const auto value = text.substr(span.begin, span.end - span.begin);
    if (contains(value, secret_mark)) continue;
    remember_secret(known, label, value);
    if (const size_t colon = value.find(':'); colon != std::string::npos) {
      learn_secret_value(known, label, value.substr(colon + 1));
      learn_secret_value(known, label, percent_decoded(value.substr(colon + 1)));
    }
  }
}

// A password such as "airflow" or "123456" is also part of paths, names and versions, where it gives nothing
// away. Masking it there would change what a stack says.
bool is_there_by_chance(std::string_view text, size_t begin, size_t end) {
  static const RE2 common(R"([a-z]{1,12}|[\d.]{1,10})");
  if (!RE2::FullMatch({text.data() + begin, end - begin}, common)) return false;
  const auto is_alnum = [&](size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  const auto joins = [&](size_t at) {
    return at < text.size() &&
           (text[at] == '/' || text[at] == '_' || (text[at] == '.' && is_alnum(at - 1) && is_alnum(at + 1)));
  };
  while (is_alnum(begin - 1)) --begin;
  while (is_alnum(end)) ++end;
  return joins(begin - 1) || joins(end);
}

// The marks that are in `text` already.
std::vector<SecretSpan> find_secret_marks(std::string_view text) {
  std::vector<SecretSpan> marks;
  for (size_t at = text.find(secret_mark); at != std::string_view::npos;
       at = text.find(secret_mark, at + 1)) {
    const size_t name = at + secret_mark.size();
    size_t end = name;
    while (end < text.size() && (std::isalnum(static_cast<unsigned char>(text[end])) != 0 ||
                                 text[end] == '_' || text[end] == '~')) {
      ++end;
    }
    if (end > name && end < text.size() && text[end] == ']') {
      marks.push_back({at, end + 1, std::string(text.substr(name, end - name))});
    }
  }
  return marks;
}

}  // namespace

bool looks_secret(std::string_view variable_name) {
  const auto words = split(lower(as_variable_name(variable_name)), '_');
  if (words.empty()) return false;
  const auto& last = words.back();
  if (is_one_of_words(last, " file path dir sock url uri endpoint name type limit count length size "))
    return false;
  // These names look secret but aren't: a tokenizer's special tokens, and the keys of tables.
  constexpr std::string_view harmless =
      " pad eos bos unk sep cls mask start end stop max per sort cache public primary text label input "
      "output ";
  for (size_t i = 0; i < words.size(); ++i) {
    const auto& word = words[i];
    if (i > 0 && is_one_of_words(words[i - 1], harmless) && (word == "token" || word == "key")) continue;
    for (const auto* ending : {"token", "secret", "secrets", "password", "passwd", "passphrase", "apikey",
                               "credential", "credentials", "cookie"}) {
      if (word.ends_with(ending)) return true;
    }
    if (i == 0) continue;
    if (word == "key" && is_one_of_words(words[i - 1], " api access private ")) return true;
    if (i + 1 == words.size() && is_one_of_words(word, " key pass pwd pat auth dsn ")) return true;
  }
  return false;
}

void SecretMask::learn(const Variables& variables) {
  for (const auto& [name, value] : variables) {
    if (looks_secret(name)) learn_secret_value(secrets_, as_variable_name(name), value);
  }
  for (const auto& [name, value] : variables) learn_secrets_within(secrets_, as_variable_name(name), value);
}

void SecretMask::learn_arguments(const std::vector<std::string>& argv) {
  static const RE2 assignment(R"(([\w.-]+)=)");
  for (size_t i = 0; i < argv.size(); ++i) {
    const auto& word = argv[i];
    // Slurm's --export=ALL,HF_TOKEN=X lists variables.
    if (contains(word, ",") && (contains(word, "--export") || (i > 0 && argv[i - 1] == "--export"))) {
      for (const std::string& item : split(word, ',')) learn_arguments({item});
      continue;
    }
    // In a chain such as --set=env.HF_TOKEN=X, any of the names may be the secret one.
    re2::StringPiece rest(word);
    for (std::string name; RE2::Consume(&rest, assignment, &name);) {
      if (name.starts_with("env.")) name.erase(0, 4);
      if (!looks_secret(name) || rest.starts_with("=")) continue;
      learn_secret_value(secrets_, as_variable_name(name), std::string(rest.data(), rest.size()));
      break;
    }
    const bool takes_next = word.starts_with('-') && !contains(word, "=") && i + 1 < argv.size();
    if (takes_next && looks_secret(word) && !argv[i + 1].starts_with('-')) {
      learn_secret_value(secrets_, as_variable_name(word), argv[i + 1]);
    }
    learn_secrets_within(secrets_, "", word);
  }
}

void SecretMask::learn_source(const std::string& text) {
  // These name a variable or an option, so their value needn't look random.
  static const RE2 constant(R"re(\b([A-Z][A-Z0-9_]+)(?:["']\]|: *str)? *= *["']([^"'\s{}]{8,})["'])re",
                            RE2::Latin1);
  static const RE2 shell_variable(R"((?m)^(?:export +)?([A-Z][A-Z0-9_]+)=([^\s"'$(){}\[\]]+)\s*$)",
                                  RE2::Latin1);
  static const RE2 default_value(
      R"re((?:env|environ\.\w+|add_argument)\(\s*["']([\w-]+)["'],(?:[^()]*default=)?\s*["']([^"'\s{}]+)["']\s*[,)])re",
      RE2::Latin1);
  if (text.size() < shortest_secret) return;
  for (const RE2* pattern : {&constant, &shell_variable, &default_value}) {
    re2::StringPiece rest(text);
    for (std::string name, value; RE2::FindAndConsume(&rest, *pattern, &name, &value);) {
      // As a password, a value gets only the checks that tell a secret from a reference to one.
      if (looks_secret(name) && !value.starts_with('-') && is_secret_value("password", value, true))
        learn_secret_value(secrets_, as_variable_name(name), value);
    }
  }
  learn_secrets_within(secrets_, "", text);
}

bool SecretMask::reserve_marks(std::string_view text) {
  bool all_known = true;
  for (const std::string& name : masked_names(text)) {
    if (value_named(secrets_, name) == nullptr) {
      const bool may_be_set = looks_secret(name.substr(0, name.find('~')));
      insert_secret(secrets_, name, may_be_set ? variable(replace_all(name, "~", "_")).value_or("") : "");
    }
    all_known = all_known && !value_named(secrets_, name)->empty();
  }
  return all_known;
}

std::string SecretMask::mask(std::string_view text) const {
  if (text.size() < shortest_secret) return std::string(text);
  // Existing [secret:NAME] marks are kept as they are, so masking twice is the same as masking once.
  auto spans = find_secret_marks(text);
  for (const auto& [name, value] : secrets_) {
    if (value.size() < shortest_secret) continue;
    for (size_t at = 0; at < text.size();) {
      const void* found = memmem(text.data() + at, text.size() - at, value.data(), value.size());
      if (found == nullptr) break;
      at = static_cast<size_t>(static_cast<const char*>(found) - text.data()) + value.size();
      if (!is_there_by_chance(text, at - value.size(), at)) spans.push_back({at - value.size(), at, name});
    }
  }
  const size_t first_unnamed = spans.size();
  find_url_credentials(text, spans);
  find_secret_shapes(text, spans);
  find_named_secrets(text, spans);
  for (size_t i = first_unnamed; i < spans.size(); ++i) {
    for (const auto& [name, value] : secrets_) {
      if (text.substr(spans[i].begin, spans[i].end - spans[i].begin) == value) spans[i].name = name;
    }
  }
  std::stable_sort(spans.begin(), spans.end(), [](const SecretSpan& a, const SecretSpan& b) {
    return a.begin != b.begin ? a.begin < b.begin : a.end > b.end;
  });

  std::string result;
  size_t done = 0;
  for (const auto& span : spans) {
    if (span.end <= done) continue;
    if (span.begin > done) result += text.substr(done, span.begin - done);
    result.append(secret_mark).append(span.name).append("]");
    done = span.end;
  }
  return result.append(text.substr(done));
}

std::string SecretMask::unmask(std::string_view text) const {
  std::string result;
  size_t done = 0;
  for (const auto& mark : find_secret_marks(text)) {
    const std::string* value = value_named(secrets_, mark.name);
    if (value == nullptr || value->empty()) {
      std::string name = mark.name.substr(0, mark.name.find('~'));
      if (looks_secret(name)) name = replace_all(mark.name, "~", "_");
      throw UserError("this needs the secret " + name + ", which is never stored: set the variable " + name +
                      " to it and try again");
    }
    result.append(text.substr(done, mark.begin - done)).append(*value);
    done = mark.end;
  }
  return result.append(text.substr(done));
}

std::vector<std::string> masked_names(std::string_view text) {
  std::vector<std::string> names;
  for (const SecretSpan& mark : find_secret_marks(text)) {
    if (std::ranges::count(names, mark.name) == 0) names.push_back(mark.name);
  }
  return names;
}

std::string fit_to_show(std::string_view text) {
  static const RE2 login(R"(://[^/\s]*@)");
  static const RE2 conda_token(R"((://[^/\s]+)/t/[^/\s]+)");
  std::string shown = printable(text);
  RE2::GlobalReplace(&shown, login, "://");
  RE2::GlobalReplace(&shown, conda_token, "\\1");
  SecretMask mask;
  mask.learn(current_variables());
  return mask.mask(shown);
}

}  // namespace crashbisect::inline base

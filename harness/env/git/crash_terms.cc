#include "env/git/crash_terms.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "base/files.h"
#include "base/text.h"

namespace crashbisect::env {
namespace {

// Bounds the pattern that each changed file is searched with.
constexpr size_t most_crash_terms = 400;
// An explanation's stacks show where memory was misused, and a crash's only where that was noticed.
constexpr double explanation_term_weight = 2;
// Threads that share a stack are most often the idle workers of a pool.
constexpr double repeated_stack_weight = 0.25;
// Each step outwards in a name (function, class, namespace) takes in much more code.
constexpr double outer_scope_weight = 0.5;

// The fifth frame counts half as much as the first.
double weight_at_depth(int depth) { return 1 / (1 + depth / 4.0); }

std::vector<std::string> pieces_matching(std::string_view text, const RE2& pattern) {
  std::vector<std::string> pieces;
  re2::StringPiece rest(text.data(), text.size());
  for (std::string piece; RE2::FindAndConsume(&rest, pattern, &piece);) pieces.push_back(piece);
  return pieces;
}

// Cython writes each scope after its length, and a counter before some functions:
// __pyx_pw_4h5py_3h5i_5get_name.
std::vector<std::string> cython_name_parts(std::string_view rest) {
  std::vector<std::string> parts;
  while (true) {
    const size_t digits = std::min(rest.find_first_not_of("0123456789"), rest.size());
    const auto length = static_cast<size_t>(parse_integer(rest.substr(0, digits)).value_or(0));
    rest.remove_prefix(digits);
    if (length == 0 || length + 1 >= rest.size() || rest[length] != '_') break;
    parts.emplace_back(rest.substr(0, length));
    rest.remove_prefix(length + 1);
  }
  if (!rest.empty()) parts.emplace_back(rest);
  return parts;
}

// No commit of a package changes these.
bool is_system_library(const std::string& file_name) {
  static const RE2 system(
      R"(^(?:(?:lib)?python[\d.]*[dmt]*|lib(?:c|m|pthread|ffi|gcc_s|stdc\+\+)|ld)(?:[-.]|$))");
  return RE2::PartialMatch(file_name, system);
}

class TermCollector {
 public:
  void add_stacks(const std::vector<NativeFrame>& native, const std::vector<PythonFrame>& python,
                  TermOrigin origin, double weight) {
    int depth = 0;
    for (const NativeFrame& frame : native) {
      const std::string library = fs::path(frame.module).filename();
      const std::vector<std::string> parts = name_parts(frame.function);
      if (is_system_library(library) || (!parts.empty() && is_standard_name(parts))) continue;
      const double here = weight * weight_at_depth(depth);
      add_library(library, origin, here);
      if (parts.empty()) continue;
      add({TermKind::function, parts.back(), "", origin, here});
      double outer = here;
      for (auto part = parts.rbegin() + 1; part != parts.rend(); ++part)
        add({TermKind::scope, *part, "", origin, outer *= outer_scope_weight});
      ++depth;
    }
    depth = 0;
    for (const PythonFrame& frame : python) {
      const double here = weight * weight_at_depth(depth++);
      add({TermKind::function, frame.function.substr(frame.function.rfind('.') + 1), frame.file, origin,
           here});
      add({TermKind::file, frame.file, "", origin, here});
    }
  }

  void add_threads(const std::vector<Thread>& threads) {
    for (const Thread& thread : threads) {
      const auto alike = std::ranges::count_if(threads, [&](const Thread& other) {
        return other.native_frames == thread.native_frames && other.python_frames == thread.python_frames;
      });
      add_stacks(thread.native_frames, thread.python_frames, TermOrigin::stack,
                 alike > 1 ? repeated_stack_weight : 1);
    }
  }

  void add_message(const std::string& message) {
    static const RE2 source_file(R"(([\w./-]+\.(?:c|cc|cpp|cxx|cu|h|hpp|rs|py|pyx))\b)");
    static const RE2 name(R"(\b([A-Za-z_]\w+))");
    for (const std::string& file : pieces_matching(message, source_file))
      add({TermKind::file, file, "", TermOrigin::message, 1});
    for (const std::string& text : pieces_matching(message, name)) {
      if (is_compound_name(text)) add({TermKind::scope, text, "", TermOrigin::message, 1});
    }
    add_words(message, TermOrigin::message, 1);
  }

  [[nodiscard]] std::vector<CrashTerm> heaviest() const {
    std::vector<CrashTerm> terms;
    for (const auto& [key, term] : terms_) terms.push_back(term);
    std::ranges::stable_sort(terms, std::greater(), &CrashTerm::weight);
    if (terms.size() > most_crash_terms) terms.resize(most_crash_terms);
    return terms;
  }

 private:
  // The standard libraries of C++ and Rust, and the code that reports a failed check.
  static bool is_standard_name(const std::vector<std::string>& parts) {
    static const std::set<std::string> scopes{"std", "core", "alloc", "__gnu_cxx", "__cxxabiv1"};
    return (parts.size() > 1 && scopes.contains(parts.front())) ||
           std::ranges::any_of(parts, [](const std::string& part) { return part.starts_with("LogMessage"); });
  }

  // A stripped library has only its name, which is often that of its source file.
  void add_library(const std::string& file_name, TermOrigin origin, double weight) {
    static const RE2 stem(R"(^(?:lib)?(\w+))");
    if (std::string name; RE2::PartialMatch(file_name, stem, &name))
      add({TermKind::scope, name, "", origin, weight * outer_scope_weight});
  }

  void add_words(std::string_view text, TermOrigin origin, double weight) {
    for (const std::string& word : words_in(text)) add({TermKind::word, word, "", origin, weight});
  }

  void add(const CrashTerm& term) {
    static const RE2 identifier(R"([A-Za-z_]\w{1,200})");
    const bool is_name = term.kind == TermKind::function || term.kind == TermKind::scope;
    if (is_name && !RE2::FullMatch(term.text, identifier)) return;
    CrashTerm& kept = terms_[{term.kind, term.text, term.file}];
    if (term.weight > kept.weight) kept = term;
    if (is_name) add_words(term.text, term.origin, term.weight);
  }

  std::map<std::tuple<TermKind, std::string, std::string>, CrashTerm> terms_;
};

}  // namespace

std::vector<std::string> name_parts(std::string_view function) {
  static const RE2 cython(R"(__pyx_(?:pw|pf|f|gb|tp_[a-z]+)_(\d\w+))");
  if (std::string rest; RE2::PartialMatch(std::string(function), cython, &rest))
    return cython_name_parts(rest);

  // Rust's <Type as Trait>::method is a method of Type.
  static const RE2 trait(R"(^<([\w:]+)(?:<.*>)?(?: as .*)?>::)");
  static const RE2 operators(R"(operator ?(?:\(\)|[^\w\s(]+))");
  std::string name(function);
  RE2::Replace(&name, trait, "\\1::");
  RE2::GlobalReplace(&name, operators, "");
  std::string outside;
  int depth = 0;
  for (const char c : name) {
    if (contains("<([{", {&c, 1})) ++depth;
    if (depth == 0) outside += c;
    if (contains(">)]}", {&c, 1}) && depth > 0) --depth;
  }
  // What compilers add: qualifiers, a return type, the suffix of a clone, and Rust's hash.
  static const RE2 additions(R"( const\b| volatile\b| ?&+|[.@].*|::h[0-9a-f]{16}$)");
  RE2::GlobalReplace(&outside, additions, "");
  outside = std::string(trim(outside));
  static const RE2 part(R"(([A-Za-z_]\w*))");
  return pieces_matching(outside.substr(outside.rfind(' ') + 1), part);
}

std::set<std::string> words_in(std::string_view text) {
  // Both ways of reading a name such as OpenBLAS.
  static const RE2 whole("([A-Za-z]{4,})");
  static const RE2 part("([A-Z][a-z]{3,}|[a-z]{4,})");
  std::set<std::string> words;
  for (const RE2* pattern : {&whole, &part}) {
    for (const std::string& word : pieces_matching(text, *pattern)) words.insert(lower(word));
  }
  return words;
}

bool is_compound_name(std::string_view name) {
  static const RE2 joint("[a-z0-9][A-Z]|[A-Za-z0-9]_+[A-Za-z0-9]|[A-Z]{2}[a-z]");
  return RE2::PartialMatch(std::string(name), joint);
}

std::vector<CrashTerm> crash_terms(const std::vector<Event>& events,
                                   const std::optional<Explanation>& explanation) {
  TermCollector collector;
  for (const Event& event : events) {
    collector.add_stacks(event.native_frames, event.python_frames, TermOrigin::stack, 1);
    if (event.kind == Outcome::hang || (event.native_frames.empty() && event.python_frames.empty()))
      collector.add_threads(event.threads);
    // A hang's message is ours, and says only how long it took.
    if (event.kind != Outcome::hang) collector.add_message(event.message);
  }
  if (explanation) {
    for (const RoleStack& stack : explanation->stacks) {
      collector.add_stacks(stack.thread.native_frames, stack.thread.python_frames, TermOrigin::explanation,
                           explanation_term_weight);
    }
  }
  return collector.heaviest();
}

}  // namespace crashbisect::env

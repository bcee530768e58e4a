// The names in a crash's stacks and messages that are worth looking for in commits.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "model/event.h"
#include "model/explanation.h"

namespace crashbisect::env {

enum class TermKind {
  function,
  scope,  // a class, namespace or library
  file,
  word,  // a part of a name, in lower case
};

enum class TermOrigin { stack, explanation, message };

struct CrashTerm {
  TermKind kind = TermKind::function;
  std::string text{};
  std::string file{};  // of a Python function
  TermOrigin origin = TermOrigin::stack;
  double weight = 0;  // 1 for the innermost function of a crash, and less further out
};

// Heaviest first, and no more than a few hundred. A hang gives the terms of all its threads.
std::vector<CrashTerm> crash_terms(const std::vector<Event>& events,
                                   const std::optional<Explanation>& explanation);

// The parts of a C++, Rust or Cython name, outermost first: {"xla", "PyArray", "Copy"}.
std::vector<std::string> name_parts(std::string_view function);
// The words of four letters or more in names or prose, in lower case: "GetAuthHeader" has auth and header.
std::set<std::string> words_in(std::string_view text);
// Whether a name is made of several words, and so is unlikely to be there by chance.
bool is_compound_name(std::string_view name);

}  // namespace crashbisect::env

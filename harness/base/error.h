// The one way to fail: throw one of these. The command line turns each into a message and an exit code.
#pragma once

#include <stdexcept>
#include <string_view>

namespace crashbisect::inline base {

// Something around us failed: a disk, an index, a tool. Never a verdict on a version.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The call or an input file is wrong. The message names the place, the cause and the mend.
class UserError : public Error {
 public:
  using Error::Error;
};

// The user stopped us with a signal.
class Interrupted : public std::runtime_error {
 public:
  explicit Interrupted(int signal) : std::runtime_error("interrupted"), signal_(signal) {}
  [[nodiscard]] int signal() const { return signal_; }

 private:
  int signal_;
};

// Throws Error("WHAT: the text of errno").
[[noreturn]] void throw_errno(std::string_view what);

// Checks one of our own assumptions, in release builds too. Throws std::logic_error.
void invariant(bool holds, std::string_view what, const char* file = __builtin_FILE(),
               int line = __builtin_LINE());

}  // namespace crashbisect::inline base

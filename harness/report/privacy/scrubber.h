// Takes secrets, and whatever names a person or a machine, out of text.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/secrets.h"

namespace crashbisect::report {

class Scrubber {
 public:
  // `vocabulary` has the words that a report needs, such as package names, in lower case.
  Scrubber(SecretMask secrets, std::set<std::string> vocabulary);

  void hide_home(std::string home);
  // The name goes wherever it is a whole word. One that is also an ordinary word ("root", "vm") goes only
  // where it plainly is the name: root@vm, user=root, /home/root.
  void hide_name(const std::string& name, const std::string& stand_in);

  [[nodiscard]] std::string scrub(std::string_view bytes) const;
  // For a field that holds nothing but a name.
  [[nodiscard]] std::string scrub_name(const std::string& name) const;

 private:
  struct Name {
    std::string text;
    std::string stand_in;
    bool ordinary = false;
  };

  SecretMask secrets_;
  std::set<std::string> vocabulary_;
  std::string home_;
  std::vector<Name> names_;  // longest first
};

}  // namespace crashbisect::report

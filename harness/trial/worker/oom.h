// Evidence that the kernel's out-of-memory killer struck. SIGKILL alone is none: anyone may send it.
#pragma once

#include <string>

namespace crashbisect::trial {

class OomCounter {
 public:
  // Our control group's count of kills, or the machine's where there is no group.
  static std::string own_file();

  // Remembers the count now.
  explicit OomCounter(std::string file);
  // Empty unless the count has risen since.
  [[nodiscard]] std::string evidence() const;

 private:
  [[nodiscard]] long long count() const;

  std::string file_;
  long long before_;
};

}  // namespace crashbisect::trial

// Looks for `expect.output` and `expect.test` in all that a job prints, since only part of that is kept.
#pragma once

#include <re2/re2.h>

#include <deque>
#include <string>
#include <string_view>

#include "model/launch.h"

namespace crashbisect::trial {

class ExpectedLines {
 public:
  explicit ExpectedLines(const Launch& launch);

  // `unfinished` holds the beginning of a stream's last line from one call to the next.
  void feed(std::string_view bytes, std::string& unfinished);
  void add_to(Observation& observation) const;

 private:
  void read_line(std::string_view bytes);
  void read_test_result(const std::string& line);

  std::deque<RE2> outputs_;
  std::deque<RE2> tests_;
  std::string output_;
  std::string failed_test_;
  bool test_passed_ = false;
  bool other_test_passed_ = false;
};

}  // namespace crashbisect::trial

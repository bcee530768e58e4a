// Reduces a log of any size to the few megabytes that are worth parsing.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/encoding.h"

namespace crashbisect::crash {

// Whole lines of a log, as UTF-8 or whatever bytes it had.
struct Excerpt {
  size_t first_line = 1;
  std::string text{};
};

// Cuts the log into blocks. It keeps both ends and, for each rule, the first and last few blocks that have
// its cue, with their neighbours. So a flood of one kind of line can't push out another kind. What is kept
// doesn't depend on how the log was split into chunks.
class LogPrefilter {
 public:
  LogPrefilter();
  void feed(std::string_view bytes);
  // In order, with something left out between each and the next.
  std::vector<Excerpt> finish();
  // Whether a line about a failure may have been left out, because there were so many like it.
  [[nodiscard]] bool thinned() const { return thinned_; }

 private:
  struct Block {
    size_t index;
    Excerpt excerpt;
  };
  using Passage = std::vector<std::shared_ptr<const Block>>;
  struct FirstAndLast {
    std::vector<std::shared_ptr<Passage>> first;
    std::vector<std::shared_ptr<Passage>> last;  // in no order
    size_t dropped = 0;

    // Keeps the first and the last `room` passages. Returns false if it had to drop one.
    bool put(const std::shared_ptr<Passage>& passage, size_t room);
  };

  void cut_blocks();
  void take_block(std::string_view text);

  TextDecoder decoder_;
  std::string pending_;
  size_t blocks_ = 0;
  size_t lines_ = 0;
  bool thinned_ = false;
  std::shared_ptr<const Block> previous_;
  std::deque<std::shared_ptr<Passage>> growing_;
  FirstAndLast ends_;
  std::vector<FirstAndLast> passages_by_rule_;
};

}  // namespace crashbisect::crash

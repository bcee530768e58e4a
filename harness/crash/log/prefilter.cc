#include "crash/log/prefilter.h"

#include <algorithm>

#include "crash/log/scan.h"

namespace crashbisect::crash {
namespace {

constexpr size_t sieve_block_bytes = 8192;
// A stack trace that has no cue of its own fits in the two blocks after its heading.
constexpr size_t blocks_after_cue = 2;
constexpr size_t blocks_at_each_end = 32;
constexpr size_t bytes_to_guess_encoding = 64;

size_t shelf_room(Mark mark) {
  if (is_remark(mark)) return 2;
  // faulthandler dumps up to 100 threads, and the one that faulted may be any of them.
  return mark == Mark::thread || mark == Mark::debugger_thread ? 32 : 3;
}

size_t count_newlines(std::string_view text) {
  size_t count = 0;
  for (size_t at = text.find('\n'); at != std::string_view::npos; at = text.find('\n', at + 1)) ++count;
  return count;
}

}  // namespace

void LogDecoder::feed(std::string_view bytes, std::string& text) {
  if (encoding_ == Encoding::bytes) {
    text += bytes;
    return;
  }
  held_ += bytes;
  if (encoding_ == Encoding::undecided && held_.size() >= bytes_to_guess_encoding) decide();
  if (encoding_ != Encoding::undecided) convert(text);
}

void LogDecoder::finish(std::string& text) {
  if (encoding_ == Encoding::undecided) decide();
  convert(text);
}

void LogDecoder::decide() {
  const size_t sample = std::min(held_.size(), bytes_to_guess_encoding);
  size_t zeros[2] = {0, 0};
  for (size_t at = 0; at < sample; ++at) zeros[at % 2] += held_[at] == '\0' ? 1 : 0;
  const auto mostly_zero = [&](int side) { return zeros[side] * 4 > sample && zeros[1 - side] * 8 < sample; };
  const auto take_mark = [&](std::string_view mark) {
    const bool found = held_.starts_with(mark);
    if (found) held_.erase(0, mark.size());
    return found;
  };
  if (take_mark("\xFE\xFF")) {
    encoding_ = Encoding::big_endian;
  } else if (take_mark("\xFF\xFE") || mostly_zero(1)) {
    encoding_ = Encoding::little_endian;
  } else {
    encoding_ = !take_mark("\xEF\xBB\xBF") && mostly_zero(0) ? Encoding::big_endian : Encoding::bytes;
  }
}

void LogDecoder::convert(std::string& text) {
  if (encoding_ == Encoding::bytes) {
    text += held_;
    held_.clear();
    return;
  }
  const size_t high = encoding_ == Encoding::little_endian ? 1 : 0;
  const auto unit_at = [&](size_t at) {
    return static_cast<unsigned>(static_cast<unsigned char>(held_[at + high]) << 8 |
                                 static_cast<unsigned char>(held_[at + 1 - high]));
  };
  size_t at = 0;
  for (; at + 2 <= held_.size(); at += 2) {
    unsigned code = unit_at(at);
    if (code < 0x80) {
      text += static_cast<char>(code);
      continue;
    }
    if (code >> 10 == 0x36) {  // the first half of a surrogate pair
      if (at + 4 > held_.size()) break;
      if (unit_at(at + 2) >> 10 == 0x37) {
        at += 2;
        code = 0x10000 + ((code & 0x3FF) << 10 | (unit_at(at) & 0x3FF));
      }
    }
    const int trailing = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    text += static_cast<char>(0xFF80 >> trailing | code >> (6 * trailing));
    for (int left = trailing - 1; left >= 0; --left)
      text += static_cast<char>(0x80 | (code >> (6 * left) & 0x3F));
  }
  held_.erase(0, at);
}

bool LogPrefilter::EnvironmentCache::put(const std::shared_ptr<Passage>& passage, size_t room) {
  if (first.size() < room) {
    first.push_back(passage);
    return true;
  }
  last.push_back(passage);
  if (last.size() <= room) return true;
  last.pop_front();
  return false;
}

void LogPrefilter::feed(std::string_view bytes) {
  constexpr size_t step = 16 * sieve_block_bytes;  // so that a huge chunk is never copied whole
  for (size_t at = 0; at < bytes.size(); at += step) {
    decoder_.feed(bytes.substr(at, step), pending_);
    cut_blocks();
  }
}

void LogPrefilter::cut_blocks() {
  std::string_view rest = pending_;
  while (rest.size() >= sieve_block_bytes) {
    const std::string_view most = rest.substr(0, sieve_block_bytes);
    const size_t end = most.rfind('\n');
    const size_t size = end == std::string_view::npos || end < most.size() / 2 ? most.size() : end + 1;
    take_block(most.substr(0, size));
    rest.remove_prefix(size);
  }
  pending_.erase(0, pending_.size() - rest.size());
}

void LogPrefilter::take_block(std::string_view text) {
  const auto block = std::make_shared<const Block>(Block{blocks_++, {lines_ + 1, std::string(text)}});
  lines_ += count_newlines(text);
  for (const auto& passage : growing_) passage->push_back(block);

  const auto passage = std::make_shared<Passage>();
  if (previous_) passage->push_back(previous_);
  passage->push_back(block);
  growing_.push_back(passage);
  if (growing_.size() > blocks_after_cue) growing_.pop_front();

  ends_.put(passage, blocks_at_each_end);
  std::vector<int> cued = cued_rules(text);
  if (previous_) {
    // A cue may straddle two blocks.
    constexpr size_t reach = 64;
    const std::string& before = previous_->excerpt.text;
    const std::vector<int> across =
        cued_rules(before.substr(before.size() - reach).append(text.substr(0, reach)));
    for (const int rule : across) {
      if (std::find(cued.begin(), cued.end(), rule) == cued.end()) cued.push_back(rule);
    }
  }
  for (const int rule : cued) {
    const Mark mark = log_rules()[rule].mark;
    if (!shelves_[rule].put(passage, shelf_room(mark)) && !is_remark(mark)) thinned_ = true;
  }
  previous_ = block;
}

std::vector<Excerpt> LogPrefilter::finish() {
  decoder_.finish(pending_);
  cut_blocks();
  take_block(pending_);

  std::map<size_t, const Excerpt*> kept;
  const auto keep = [&](const auto& passages) {
    for (const auto& passage : passages) {
      for (const auto& block : *passage) kept[block->index] = &block->excerpt;
    }
  };
  keep(ends_.first);
  keep(ends_.last);
  for (const auto& [rule, shelf] : shelves_) {
    keep(shelf.first);
    keep(shelf.last);
  }
  thinned_ = thinned_ && kept.size() < blocks_;

  std::vector<Excerpt> excerpts;
  for (const auto& [index, excerpt] : kept) {
    if (index > 0 && kept.contains(index - 1)) {
      excerpts.back().text += excerpt->text;
    } else {
      excerpts.push_back(*excerpt);
    }
  }
  return excerpts;
}

}  // namespace crashbisect::crash

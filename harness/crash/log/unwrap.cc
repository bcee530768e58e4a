// Nothing marks a wrapped line, so the width and the manner of wrapping are inferred from all the lines.
#include <algorithm>
#include <map>
#include <optional>
#include <set>

#include "crash/log/lines.h"
#include "crash/log/scan.h"
#include "crash/pattern.h"

namespace crashbisect {
namespace {

constexpr size_t narrowest_wrap = 24;
constexpr size_t widest_wrap = 320;
// Two unlike lines may share the greatest width by chance. Three hardly do.
constexpr size_t lines_that_prove_a_width = 3;

struct Wrapping {
  size_t width = 0;
  bool at_words = false;  // lines break at spaces, not at the last column
};

// Lines that differ only in their numbers are equally long without any wrapping.
size_t shape_of(const LogLine& line) {
  static const BytePattern number(R"(0x[0-9a-f]+|[0-9a-f]{2}\b|\d+)");
  return std::hash<std::string>()(number.replace_in(line.text, ""));
}

size_t first_word_size(const LogLine& line) { return std::min(line.text.find(' '), line.text.size()); }

class Unwrapper {
 public:
  explicit Unwrapper(std::vector<LogLine> lines) : lines_(std::move(lines)) {
    const size_t stamped = std::count_if(lines_.begin(), lines_.end(), [](const auto& line) { return line.stamped; });
    all_stamped_ = stamped == lines_.size();
  }

  std::vector<LogLine> run() {
    const std::optional<Wrapping> wrapping = detect();
    if (!wrapping) return std::move(lines_);
    std::vector<LogLine> joined;
    for (size_t at = 0; at < lines_.size(); ++at) {
      // A longer line is no message, and joining more would only cost time.
      constexpr size_t longest_line = 16384;
      if (at > 0 && joined.back().text.size() < longest_line && is_broken(at - 1, *wrapping)) {
        joined.back().text += (lost_a_space(at - 1, *wrapping) ? " " : "") + lines_[at].text;
      } else {
        joined.push_back(lines_[at]);
      }
    }
    return joined;
  }

 private:
  // Whether the line after `at` can be the rest of it.
  [[nodiscard]] bool may_continue(size_t at) const {
    static const BytePattern opening(
        R"(^(?:File "|Binary file|Thread (?:0x|\d)|Current thread|Fatal Python|Traceback \(|terminate called|)"
        R"(#\d+ |@ +0x|PC: |\*\*\* \w|==\d+==|=====|[IWEF]\d{4} \d|[IWEF] \S+/|https?://|```|~~~|note: |SUMMARY: |)"
        R"(\d\d/\d\d/\d{4} |(?:INFO|WARNING|ERROR|DEBUG)\b|(?:READ|WRITE) of size|\[(?:New|Switching to) Thread|)"
        R"(Extension mod|\S+: line \d+:|[-*] \w+ version|\xe2\x80\xa2|Epoch ))");
    if (at + 1 >= lines_.size()) return false;
    const LogLine& next = lines_[at + 1];
    if (!next.source.empty() && next.source != lines_[at].source) return false;
    if ((next.stamped && !all_stamped_) || opening.found_in(next.text)) return false;
    if (next.indent > 1 + usual_indent_) return false;
    const auto match = scan_line(next.text).winner;
    if (!match || match->start > 0) return true;
    const Mark mark = match->rule->mark;
    return mark == Mark::hint || mark == Mark::odd_exception || mark == Mark::error;
  }

  // Whether a rule matches across the break, and neither piece alone.
  [[nodiscard]] bool heals(size_t at) const {
    const auto rule_of = [](const std::string& text) {
      const auto match = scan_line(text).winner;
      return match && match->rule->mark != Mark::odd_exception ? match->rule : nullptr;
    };
    const std::string &left = lines_[at].text, &right = lines_[at + 1].text;
    const LogRule* whole = rule_of(left + right);
    return whole != nullptr && whole != rule_of(left) && whole != rule_of(right);
  }

  [[nodiscard]] bool has_no_room_for_word(size_t at, size_t width) const {
    return at + 1 < lines_.size() && lines_[at].width <= width &&
           lines_[at].width + 1 + first_word_size(lines_[at + 1]) > width;
  }

  // The columns that a frame's line lost if its indentation was stripped after wrapping.
  [[nodiscard]] size_t lost_indent(size_t at) const {
    const LogLine& line = lines_[at];
    if (line.indent > 0) return 0;
    if (line.text.starts_with("File \"") || line.text.starts_with("Binary file")) return 2;
    return line.text.starts_with('@') ? 4 : 0;
  }

  [[nodiscard]] bool reaches(size_t at, size_t width) const {
    return lines_[at].width <= width && lines_[at].width + lost_indent(at) + 1 >= width;
  }

  [[nodiscard]] bool is_broken(size_t at, const Wrapping& wrapping) const {
    if (reaches(at, wrapping.width)) return may_continue(at);
    return has_no_room_for_word(at, wrapping.width) && may_continue(at) && (wrapping.at_words || heals(at));
  }

  [[nodiscard]] bool lost_a_space(size_t at, const Wrapping& wrapping) const {
    static const BytePattern ends_a_word(R"((?:[a-z)][:,]| (?:<|>|==|!=|<=|>=))$)");
    static const BytePattern starts_a_word(R"(^(?:<|==|!=|<=|>=) )");
    static const BytePattern hyphenated(R"(\w-$)");
    const LogLine &left = lines_[at], &right = lines_[at + 1];
    if (left.ends_in_space || right.indent > usual_indent_) return true;
    if (wrapping.at_words && hyphenated.found_in(left.text)) return false;
    if (left.width + lost_indent(at) < wrapping.width) return true;
    if (wrapping.at_words) {
      // Only a word longer than a line is split.
      const size_t last_word = left.text.size() - (left.text.rfind(' ') + 1);
      return last_word + first_word_size(right) + (right.width - right.text.size()) < wrapping.width;
    }
    return starts_a_word.found_in(right.text) ||
           (ends_a_word.found_in(left.text) && std::isalpha(static_cast<unsigned char>(right.text[0])) != 0);
  }

  [[nodiscard]] std::optional<Wrapping> try_width(size_t width) const {
    if (width < narrowest_wrap || width > widest_wrap) return std::nullopt;
    constexpr size_t enough_samples = 400;
    std::set<size_t> exact, at_edge, ragged;
    bool healed = false;
    size_t samples = 0;
    for (size_t at = 0; at < lines_.size() && samples < enough_samples; ++at) {
      const bool edge = reaches(at, width);
      if ((!edge && !has_no_room_for_word(at, width)) || !may_continue(at)) continue;
      const size_t shape = shape_of(lines_[at]);
      const bool is_new = (edge ? at_edge : ragged).insert(shape).second;
      if (lines_[at].width == width) exact.insert(shape);
      healed = healed || (is_new && heals(at));
      samples += is_new ? 1 : 0;
    }
    if (exact.size() >= lines_that_prove_a_width && at_edge.size() > ragged.size()) {
      return Wrapping{width, breaks_between_words(width)};
    }
    const size_t full = at_edge.size() + ragged.size();
    if (healed || (full > lines_that_prove_a_width && full * 4 > lines_.size())) {
      return Wrapping{width, ragged.size() >= at_edge.size() || breaks_between_words(width)};
    }
    return std::nullopt;
  }

  // A short line that a rule needs joined can't come from wrapping at a column. Nor can many short lines
  // in a row that each leave no room for the next word.
  [[nodiscard]] bool breaks_between_words(size_t width) const {
    constexpr size_t enough_tries = 400;
    size_t tries = 0;
    for (size_t at = 0; at < lines_.size() && tries < enough_tries; ++at) {
      if (reaches(at, width) || !has_no_room_for_word(at, width) || !may_continue(at)) continue;
      if (lines_[at].ends_in_space || lines_[at].text.ends_with(',') || heals(at)) return true;
      ++tries;
    }
    return false;
  }

  std::optional<Wrapping> detect() {
    if (lines_.size() < 2) return std::nullopt;
    std::map<size_t, size_t> widths;
    usual_indent_ = lines_[0].indent;
    for (const LogLine& line : lines_) {
      ++widths[line.width];
      usual_indent_ = std::min(usual_indent_, line.indent);
    }
    if (auto wrapping = try_width(widths.rbegin()->first)) return wrapping;
    // Prose around a pasted log may be wider than the log.
    size_t wider = 0;
    for (auto entry = widths.rbegin(); entry != widths.rend() && wider * 10 <= lines_.size(); ++entry) {
      if (wider > 0 && entry->second >= lines_that_prove_a_width + wider) return try_width(entry->first);
      wider += entry->second;
    }
    return std::nullopt;
  }

  std::vector<LogLine> lines_;
  bool all_stamped_ = false;  // the times were added after any wrapping
  size_t usual_indent_ = 0;
};

}  // namespace

std::vector<LogLine> unwrap_lines(std::vector<LogLine> lines) { return Unwrapper(std::move(lines)).run(); }

}  // namespace crashbisect

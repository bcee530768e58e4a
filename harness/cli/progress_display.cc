#include "cli/progress_display.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/clock.h"
#include "base/descriptor.h"
#include "base/interrupt.h"
#include "base/process.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/prompt.h"
#include "report/view/notes.h"

namespace crashbisect::cli {
namespace {

// Progress is never worth failing for.
void to_stderr(const std::string& text) { (void)write_all(STDERR_FILENO, text); }

// A point among forty packages doesn't fit on a line.
std::string brief_point(const Point& point) {
  constexpr size_t most_axes = 3;
  constexpr size_t short_commit = 10;
  Point brief = point;
  while (brief.size() > most_axes) brief.erase(std::prev(brief.end()));
  for (auto& [axis, value] : brief) {
    if (axis.kind() == AxisKind::commit) value.resize(std::min(value.size(), short_commit));
  }
  const std::string rest =
      brief.size() < point.size() ? fmt::format(" and {} more", point.size() - brief.size()) : "";
  return replace_all(printable(describe(brief)), "\n", " ") + rest;
}

std::string status_line(const engine::Progress& progress) {
  std::vector<std::string> parts;
  if (progress.trials > 0) {
    const std::string place = progress.point.empty() ? "" : brief_point(progress.point) + " ";
    parts.push_back(fmt::format("{}{} {} of {}", place, progress.hits > 0 ? "hit in" : "passed",
                                progress.hits > 0 ? progress.hits : progress.passes, progress.trials));
  }
  parts.push_back(count_of(progress.total_trials, "trial") + " in all");
  if (progress.seconds_left && *progress.seconds_left >= 1) {
    parts.push_back(fmt::format("about {} left", format_duration(std::round(*progress.seconds_left))));
  }
  for (const Point& point : progress.building) {
    parts.push_back("building " + (point.empty() ? "the environment" : brief_point(point)));
  }
  return fmt::format("{}: {}", progress.stage, join(parts, ", "));
}

std::string likeliest_edge(const std::vector<Belief>& posterior) {
  const Belief& best = *std::ranges::max_element(posterior, {}, &Belief::probability);
  return fmt::format("likeliest edge {} ({})", brief_point(best.point), format_percent(best.probability));
}

std::string bar_chart(const std::vector<Belief>& posterior) {
  constexpr size_t most_bars = 32;
  constexpr std::array bars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::vector<double> heights(std::min(posterior.size(), most_bars));
  for (size_t i = 0; i < posterior.size(); ++i)
    heights[i * heights.size() / posterior.size()] += posterior[i].probability;
  const double tallest = std::max(*std::ranges::max_element(heights), 1e-9);
  std::string chart;
  for (const double height : heights)
    chart += bars.at(static_cast<size_t>(std::lround(height / tallest * (bars.size() - 1))));
  return chart;
}

// A line that wrapped couldn't be erased by going up one.
std::string fit_to_terminal(std::string line) {
  winsize size{};
  const int columns = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
  int characters = 0;
  for (size_t i = 0; i < line.size(); ++i) {
    if ((line[i] & 0xC0) != 0x80 && ++characters >= columns) line.resize(i);
  }
  return line;
}

}  // namespace

ProgressDisplay::ProgressDisplay()
    : live_(isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb"),
      started_(monotonic_seconds()),
      printed_at_(started_) {}

void ProgressDisplay::update(const engine::Progress& progress) {
  live_ ? redraw(progress) : print_plainly(progress);
}

void ProgressDisplay::notice(const Note& note) { say(report::sentence_of(note)); }

bool ProgressDisplay::allows_contact(const std::string& machines) {
  if (!can_ask()) return false;
  say(fmt::format("The job contacts {}. What it does there, such as uploading a checkpoint, can't be undone.",
                  machines));
  return ask_yes_or_no("Run it again, perhaps hundreds of times?");
}

void ProgressDisplay::say(const std::string& text) {
  erase();
  to_stderr(printable(text) + "\n");
}

void ProgressDisplay::erase() {
  // The answer to Ctrl-C is below them, and must stay.
  if (lines_drawn_ > 0 && interrupt_signal() == 0)
    to_stderr(fmt::format("\r\x1b[{}A\x1b[J", std::exchange(lines_drawn_, 0)));
}

void ProgressDisplay::redraw(const engine::Progress& progress) {
  std::vector<std::string> lines{status_line(progress)};
  if (!progress.posterior.empty()) {
    lines.push_back(
        fmt::format("  {}  {}", bar_chart(progress.posterior), likeliest_edge(progress.posterior)));
  }
  std::string text = lines_drawn_ > 0 ? fmt::format("\r\x1b[{}A", lines_drawn_) : "";
  for (const std::string& line : lines) text += fit_to_terminal(line) + "\x1b[K\n";
  to_stderr(text + "\x1b[J");
  lines_drawn_ = static_cast<int>(lines.size());
}

void ProgressDisplay::print_plainly(const engine::Progress& progress) {
  // The gaps grow with the run, so that a day's run doesn't fill a log.
  const double now = monotonic_seconds();
  const double gap = std::clamp((now - started_) / 10, 2.0, 300.0);
  if (progress.stage == printed_stage_ && now - printed_at_ < gap) return;
  const bool has_belief = !progress.posterior.empty() && progress.total_trials > 0;
  const std::string line =
      status_line(progress) + (has_belief ? "; " + likeliest_edge(progress.posterior) : "");
  if (line == printed_line_) return;
  to_stderr(line + "\n");
  printed_at_ = now;
  printed_stage_ = progress.stage;
  printed_line_ = line;
}

}  // namespace crashbisect::cli

#include "base/units.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

#include "base/text.h"

namespace crashbisect::inline base {
namespace {

constexpr std::string_view number_characters = "0123456789.";

std::optional<double> seconds_in(std::string_view unit) {
  constexpr std::array<std::pair<std::string_view, double>, 8> units{{{"ms", 0.001},
                                                                      {"s", 1},
                                                                      {"sec", 1},
                                                                      {"m", 60},
                                                                      {"min", 60},
                                                                      {"h", 3600},
                                                                      {"d", 86400},
                                                                      {"w", 604800}}};
  for (const auto& [name, seconds] : units) {
    if (name == unit) return seconds;
  }
  return std::nullopt;
}

// Removes and returns the text before position `end`.
std::string_view take_until(std::string_view& text, size_t end) {
  const std::string_view head = text.substr(0, end);
  text.remove_prefix(head.size());
  return head;
}

}  // namespace

std::optional<double> parse_duration(std::string_view text) {
  const std::string lowered = lower(trim(text));
  std::string_view rest = lowered;
  if (rest.find_first_not_of(number_characters) == std::string_view::npos) return parse_number(rest);
  double total = 0;
  while (!rest.empty()) {
    const auto number = parse_number(take_until(rest, rest.find_first_not_of(number_characters)));
    const auto unit = seconds_in(trim(take_until(rest, rest.find_first_of(number_characters))));
    if (!number || !unit) return std::nullopt;
    total += *number * *unit;
  }
  return total;
}

std::string format_duration(double seconds) {
  if (seconds < 0.9995) return fmt::format("{:.0f}ms", seconds * 1000);
  if (seconds < 9.95) return replace_all(fmt::format("{:.1f}s", seconds), ".0", "");
  const long long whole = std::llround(seconds);
  if (whole < 120) return fmt::format("{}s", whole);
  const auto two_units = [](long long count, char large, char small) {
    return fmt::format("{}{}", count / 60, large) +
           (count % 60 ? fmt::format("{}{}", count % 60, small) : "");
  };
  return whole < 3600 ? two_units(whole, 'm', 's') : two_units((whole + 30) / 60, 'h', 'm');
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  const std::string lowered = lower(trim(text));
  std::string_view unit = lowered;
  const auto number = parse_number(take_until(unit, unit.find_first_not_of(number_characters)));
  unit = trim(unit);
  if (!number) return std::nullopt;
  int power = 0;
  if (!unit.empty() && unit != "b") {
    const size_t index = std::string_view("kmgt").find(unit[0]);
    const std::string_view suffix = unit.substr(1);
    if (index == std::string_view::npos || !(suffix.empty() || suffix == "b" || suffix == "ib"))
      return std::nullopt;
    power = static_cast<int>(index) + 1;
  }
  const double bytes = std::ldexp(*number, 10 * power);
  if (bytes >= 0x1p63) return std::nullopt;
  return static_cast<std::uint64_t>(bytes);
}

std::string format_size(std::uint64_t bytes) {
  if (bytes < 1024) return fmt::format("{} B", bytes);
  double size = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; size >= 1024 && unit < 3; ++unit) size /= 1024;
  return fmt::format("{:.{}f} {}iB", size, size < 10 ? 1 : 0, "KMGT"[unit]);
}

std::string format_percent(double fraction) {
  const double percent = fraction * 100;
  if (percent <= 0 || percent >= 100) return fmt::format("{:.0f}%", percent);
  // Only exactly 0 and 1 are shown as 0% and 100%.
  if (percent < 0.01) return "<0.01%";
  if (percent > 99.9) return ">99.9%";
  if (percent >= 99.5) return fmt::format("{:.1f}%", percent);
  return percent >= 9.95 ? fmt::format("{:.0f}%", percent) : fmt::format("{:.2g}%", percent);
}

}  // namespace crashbisect::inline base

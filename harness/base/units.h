// Durations and sizes as people type and read them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace crashbisect::inline base {

// "90", "500ms", "1.5s", "10m", "1h30m", "7d", in seconds.
std::optional<double> parse_duration(std::string_view text);
std::string format_duration(double seconds);

// "65536", "64K", "2GB", "1GiB", in bytes. Units are powers of 1024.
std::optional<std::uint64_t> parse_size(std::string_view text);
std::string format_size(std::uint64_t bytes);

// A rate or probability with as many digits as it deserves: "35%", "1.2%", "0.04%".
std::string format_percent(double fraction);

}  // namespace crashbisect::inline base

#include "model/delays.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace crashbisect::inline model {
namespace {

struct DelayMode {
  std::string_view name;
  std::string_view settings;
  std::string_view description;
};

// Stored runs name these, so a mode whose settings change needs a new name.
constexpr std::array known_delay_modes{
    DelayMode{"call-sites", "free=2 malloc=2 unlock=2 backoff=1 longest=1000",
              "worker threads sleep for up to 1 ms after a malloc, free or unlock, most often in code that "
              "seldom runs"},
    DelayMode{"free", "free=20 longest=1000", "worker threads sleep for up to 1 ms after 1 free in 20"},
    DelayMode{"malloc", "malloc=10 longest=200",
              "worker threads sleep for up to 0.2 ms after 1 malloc in 10"},
    DelayMode{"free-unlock", "free=3 unlock=3 longest=2000",
              "worker threads sleep for up to 2 ms after 1 free or unlock in 3"},
    DelayMode{"rare-free", "free=100 longest=2000",
              "worker threads sleep for up to 2 ms after 1 free in 100"},
    DelayMode{"locks", "lock=5 unlock=5 longest=500 main=1",
              "all threads sleep for up to 0.5 ms after 1 lock or unlock in 5"},
    DelayMode{"all-threads", "free=50 malloc=50 longest=500 main=1",
              "all threads sleep for up to 0.5 ms after 1 malloc or free in 50"},
    DelayMode{"thread-start", "start=1 longest=20000", "each new thread starts up to 20 ms late"},
};

const DelayMode* find_delay_mode(std::string_view name) {
  const auto* mode = std::ranges::find(known_delay_modes, name, &DelayMode::name);
  return mode != known_delay_modes.end() ? mode : nullptr;
}

}  // namespace

std::vector<std::string> delay_modes() {
  std::vector<std::string> names;
  names.reserve(known_delay_modes.size());
  for (const DelayMode& mode : known_delay_modes) names.emplace_back(mode.name);
  return names;
}

std::string describe_delays(std::string_view mode) {
  const DelayMode* known = find_delay_mode(mode);
  return std::string(known != nullptr ? known->description : mode);
}

std::string delay_settings(std::string_view mode) {
  const DelayMode* known = find_delay_mode(mode);
  if (known == nullptr) throw Error(fmt::format("this version of crashbisect has no delay mode '{}'", mode));
  return std::string(known->settings);
}

}  // namespace crashbisect::inline model

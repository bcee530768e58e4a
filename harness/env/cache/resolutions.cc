#include "env/cache/resolutions.h"

#include <chrono>

#include "base/error.h"
#include "base/text.h"
#include "env/cache/layout.h"
#include "env/cache/marks.h"
#include "model/codec.h"

namespace crashbisect::env {

// The file's lines are the lock, "settled" or "open", and the notes.
void remember_resolution(const fs::path& cache, const std::string& key, const Resolution& resolution) {
  std::vector<std::string> lines{encode(resolution.lock), resolution.settled ? "settled" : "open"};
  for (const auto& note : resolution.notes) lines.push_back(replace_all(note, "\n", " "));
  write_file(mark_item(cache, cache_folder::resolutions, key), join(lines, "\n"));
}

std::optional<Resolution> recall_resolution(const fs::path& cache, const std::string& key,
                                            Freshness freshness) {
  // This matches how long the Python index lets clients cache its pages.
  constexpr std::chrono::minutes fresh_for{10};
  const fs::path file = cache / cache_folder::resolutions / key;
  const auto lines = split_lines(try_read_file(file).value_or(""));
  if (lines.size() < 2) return std::nullopt;
  Resolution resolution{.notes = {lines.begin() + 2, lines.end()}, .settled = lines[1] == "settled"};
  std::error_code gone;
  const bool is_old = fs::last_write_time(file, gone) < fs::file_time_type::clock::now() - fresh_for;
  if (is_old && !resolution.settled && freshness == Freshness::required) return std::nullopt;
  try {
    resolution.lock = decode<Lock>(lines[0]);
  } catch (const Error&) {
    return std::nullopt;  // cut short by a power failure; resolving again replaces it
  }
  return resolution;
}

}  // namespace crashbisect::env

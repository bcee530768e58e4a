#include "engine/output_markers.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace crashbisect::engine {

std::vector<std::string> stand_ins_in(const Observation& observation) {
  constexpr std::string_view prefix = "stand-in:";
  constexpr size_t longest = 300;
  std::vector<std::string> texts;
  if (!contains(observation.output, prefix)) return texts;
  for (const std::string& line : split_lines(observation.output)) {
    if (line.starts_with(prefix)) texts.push_back(printable(trim(line.substr(prefix.size(), longest))));
  }
  return texts;
}

bool fell_back_to_cpu(const Observation& observation) {
  constexpr std::array phrases{
      "No GPU/TPU found, falling back to CPU",
      "but a CUDA-enabled jaxlib is not installed",
      "Skipping registering GPU devices",
      "Could not find cuda drivers on your machine, GPU will not be used",
      "failed call to cuInit",
      "CUDA initialization: The NVIDIA driver on your system is too old",
  };
  return std::ranges::any_of(phrases,
                             [&](const char* phrase) { return contains(observation.errors, phrase); });
}

bool still_importing(const Observation& observation) {
  const auto imports = [](const PythonFrame& frame) { return contains(frame.file, "importlib._bootstrap"); };
  return std::ranges::any_of(observation.threads, [&](const Thread& thread) {
    return std::ranges::any_of(thread.python_frames, imports);
  });
}

bool shows_terminated_worker(const Observation& observation) {
  return contains(observation.errors, "*** SIGTERM ");
}

void mask_observation(Observation& observation, const SecretMask& secrets) {
  for (std::string* text : {&observation.output, &observation.errors, &observation.reason}) {
    if (!text->empty()) *text = secrets.mask(*text);
  }
  for (Thread& thread : observation.threads) {
    for (PythonFrame& frame : thread.python_frames) frame.file = secrets.mask(frame.file);
  }
}

void shorten_pass(Observation& observation) {
  // All or nothing: half of a dump that was judged whole, and found harmless, could read as a crash.
  constexpr size_t little = 1000;
  if (observation.output.size() + observation.errors.size() <= little) return;
  observation.output.clear();
  observation.errors.clear();
}

}  // namespace crashbisect::engine

#include "model/event.h"

#include <fmt/core.h>

namespace crashbisect::inline model {
namespace {

std::string place_of(const Event& event) {
  const std::string library = event.module.substr(event.module.rfind('/') + 1);
  for (const NativeFrame& frame : event.native_frames) {
    if (library.empty() || !frame.module.ends_with(library)) continue;
    if (frame.function.empty()) break;
    // The arguments of a C++ function can fill a screen.
    const size_t arguments = frame.function.find('(', frame.function.rfind("namespace)") + 1);
    return fmt::format(" in {} ({})", frame.function.substr(0, arguments), library);
  }
  if (!library.empty()) return fmt::format(" in {}", library);
  if (!event.python_frames.empty()) return fmt::format(" in {}", event.python_frames.front().function);
  return "";
}

}  // namespace

std::string headline(const Event& event) {
  std::string what = !event.signal.empty() ? event.signal : event.exception;
  if (what.empty()) what = outcome_name(event.kind);
  if (event.message.empty()) return what + place_of(event);
  return fmt::format("{}: {}", what, event.message.substr(0, event.message.find('\n')));
}

}  // namespace crashbisect::inline model

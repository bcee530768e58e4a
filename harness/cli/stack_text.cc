#include "cli/stack_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <span>
#include <utility>

namespace crashbisect::cli {
namespace {

constexpr size_t native_frames_printed = 16;

std::string frames_text(const Thread& thread, NativeFrames shown) {
  std::string text;
  for (const PythonFrame& frame : thread.python_frames)
    text += fmt::format("    {} ({}:{})\n", frame.function, frame.file, frame.line);
  if (!thread.python_frames.empty() && !thread.native_frames.empty()) text += "   Native:\n";
  const size_t printed = shown == NativeFrames::all
                             ? thread.native_frames.size()
                             : std::min(thread.native_frames.size(), native_frames_printed);
  for (const NativeFrame& frame : std::span(thread.native_frames).first(printed)) {
    const std::string library = frame.module.substr(frame.module.rfind('/') + 1);
    text += frame.function.empty() ? fmt::format("    {}+{:#x}\n", library, frame.offset)
                                   : fmt::format("    {} ({})\n", frame.function, library);
  }
  if (printed < thread.native_frames.size())
    text += fmt::format("    and {} more; --json has them\n", thread.native_frames.size() - printed);
  return text;
}

}  // namespace

std::string threads_text(const std::vector<Thread>& threads, NativeFrames shown) {
  std::map<std::string, int> counts;
  for (const Thread& thread : threads) ++counts[frames_text(thread, shown)];
  std::string text;
  for (const Thread& thread : threads) {
    const std::string frames = frames_text(thread, shown);
    const int count = std::exchange(counts[frames], 0);
    if (count == 0) continue;
    text +=
        fmt::format("  Thread {}{}{}{}\n{}", thread.id, thread.name.empty() ? "" : " (" + thread.name + ")",
                    thread.faulting ? ", which faulted" : "",
                    count > 1 ? fmt::format(", and {} more like it", count - 1) : "", frames);
  }
  return text;
}

}  // namespace crashbisect::cli

#include "report/view/stacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "report/view/escape.h"
#include "report/view/overview.h"
#include "report/view/sides.h"

namespace crashbisect::report {
namespace {

// C++ templates make names of many kilobytes.
constexpr size_t widest_evidence_line = 240;

std::string frame_text(const NativeFrame& frame) {
  const auto library = frame.module.substr(frame.module.rfind('/') + 1);
  return fmt::format("{} ({}+{:#x})",
                     frame.function.empty() ? "??" : cut_to(frame.function, widest_evidence_line),
                     cut_to(library, widest_evidence_line), frame.offset);
}

std::string frame_text(const PythonFrame& frame) {
  // The path to site-packages is long and the same in every frame, so it is left out.
  constexpr std::string_view packages = "site-packages/";
  const size_t at = frame.file.rfind(packages);
  const auto file = at == std::string::npos ? frame.file : frame.file.substr(at + packages.size());
  return cut_to(fmt::format("{} ({}:{})", frame.function, file, frame.line), widest_evidence_line);
}

template <typename Frame>
std::string stack_text(const std::vector<Frame>& frames, size_t most, size_t first = 0) {
  std::vector<std::string> lines;
  if (first > 0) lines.push_back("... " + count_of(static_cast<long long>(first), "inner frame"));
  most += first;
  for (size_t i = first; i < std::min(frames.size(), most); ++i) {
    lines.push_back(fmt::format("#{:<2} {}", i, on_one_line(frame_text(frames[i]))));
  }
  if (frames.size() > most) lines.push_back(fmt::format("... {} more", frames.size() - most));
  return join(lines, "\n");
}

// An abort has a screenful of the C library above the code that matters. The last frame of that is kept.
size_t frame_before_module(const Event& event) {
  const auto& frames = event.native_frames;
  const auto inside = std::find_if(frames.begin(), frames.end(), [&](const NativeFrame& frame) {
    return !event.module.empty() && frame.module.ends_with(event.module);
  });
  const auto index = static_cast<size_t>(inside - frames.begin());
  return inside == frames.end() || index < 3 ? 0 : index - 1;
}

// A pool's idle threads all have one stack, which is shown once.
std::string other_threads_text(const std::vector<Thread>& threads, EvidenceLimits limits) {
  std::vector<std::pair<std::string, std::vector<std::string>>> groups;
  for (const auto& thread : threads) {
    if (thread.faulting) continue;
    const std::string stack(trim(stack_text(thread.native_frames, limits.frames) + "\n" +
                                 stack_text(thread.python_frames, limits.frames)));
    auto group = std::find_if(groups.begin(), groups.end(), [&](const auto& g) { return g.first == stack; });
    if (group == groups.end()) group = groups.insert(group, {stack, {}});
    group->second.push_back(cut_to(thread.name.empty() ? thread.id : thread.name, 60));
  }
  std::vector<std::string> blocks;
  for (size_t i = 0; i < std::min(groups.size(), limits.threads); ++i) {
    const auto& [stack, names] = groups[i];
    const auto alike = names.size() > 1 ? fmt::format(" and {} like it", names.size() - 1) : "";
    blocks.push_back(fmt::format("Thread {}{}\n{}", names.front(), alike, stack));
  }
  if (groups.size() > limits.threads && !blocks.empty()) {
    blocks.push_back(fmt::format("... {} more", groups.size() - limits.threads));
  }
  return join(blocks, "\n\n");
}

std::string log_tail(const std::string& log, size_t most) {
  if (most == 0 || trim(log).empty()) return {};
  auto lines = split_lines(log);
  if (lines.size() > most) {
    const auto earlier = std::ssize(lines) - static_cast<std::ptrdiff_t>(most);
    lines.erase(lines.begin(), lines.begin() + earlier);
    lines.insert(lines.begin(), "... " + count_of(earlier, "earlier line"));
  }
  for (auto& line : lines) line = cut_to(line, 2 * widest_evidence_line);
  return join(lines, "\n");
}

std::string fault_text(const Fault& fault) {
  std::vector<std::string> parts;
  // Every abort is a signal that the process sends itself, and every fault comes from the kernel.
  const bool own = fault.sender == "self";
  if (!fault.code.empty() && !own) parts.push_back(fault.code);
  if (fault.address) parts.push_back(fmt::format("at address {:#x}", *fault.address));
  if (fault.stack_overflow) parts.emplace_back("a stack overflow");
  if (!fault.sender.empty() && !own && fault.sender != "kernel") parts.push_back("sent by " + fault.sender);
  if (fault.in_child) parts.push_back("in the child process " + as_literal(fault.process));
  return join(parts, ", ");
}

}  // namespace

View signature_view(const RunRecord& record, const SignatureSummary& signature, EvidenceLimits limits) {
  const auto& event = signature.event;
  return View()
      .set("id", event.signature)
      .set("headline", cut_to(on_one_line(headline(event)), widest_evidence_line))
      .set("count", count_of(signature.count, "trial"))
      .flag("target", counts_as_target(signature))
      .flag("provisional", signature.match == Match::provisional)
      .flag("crash", event.kind == Outcome::crash)
      .set("where", sightings_label(record, signature, 6))
      .set("owner", event.owner)
      .set("fault", event.fault ? fault_text(*event.fault) : "")
      .set("native", stack_text(event.native_frames, limits.frames,
                                limits.from_module ? frame_before_module(event) : 0))
      .set("python", stack_text(event.python_frames, limits.frames))
      .set("threads", other_threads_text(event.threads, limits))
      .set("errors", log_tail(signature.errors, limits.log_lines))
      .set("output", log_tail(signature.output, limits.log_lines));
}

}  // namespace crashbisect::report

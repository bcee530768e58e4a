#include "trial/injected/guard_records.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "inspect/file_symbols.h"

namespace crashbisect::trial {
namespace {

constexpr size_t most_guard_records = 2000;
constexpr size_t longest_guard_record = 1 << 20;

std::pair<std::string, std::string> split_at_first(const std::string& text, char separator) {
  const size_t at = text.find(separator);
  return {text.substr(0, at), at == std::string::npos ? "" : text.substr(at + 1)};
}

// Oldest first.
std::vector<GuardRecord> records_of_kind(const fs::path& folder, const std::string& kind) {
  std::vector<GuardRecord> records;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, ignored)) {
    if (records.size() == most_guard_records) break;
    if (!entry.path().filename().string().starts_with(kind + "-") ||
        !fs::is_regular_file(entry.symlink_status(ignored)) ||
        entry.file_size(ignored) > longest_guard_record)
      continue;
    GuardRecord record = parse_guard_record(try_read_file(entry.path()).value_or(""));
    if (!record.stacks.empty()) records.push_back(std::move(record));
  }
  std::ranges::sort(records, {}, [](const GuardRecord& record) { return record.number("time"); });
  return records;
}

std::optional<Explanation> explain_heap_error(const GuardRecord& record) {
  for (const FaultKind kind : {FaultKind::double_free, FaultKind::use_after_free, FaultKind::overflow}) {
    if (record.text("kind") != name_of_value(kind)) continue;
    return Explanation{.kind = kind,
                       .seen = 1,
                       .stacks = record.stacks,
                       .access = record.text("access"),
                       .size = static_cast<std::uint64_t>(record.number("size"))};
  }
  return std::nullopt;
}

void name_native_frames(Explanation& explanation, const fs::path& cwd) {
  std::vector<NativeFrame*> frames;
  for (RoleStack& stack : explanation.stacks) {
    if (stack.role == "running") continue;  // the tracer has named these
    for (NativeFrame& frame : stack.thread.native_frames) {
      if (frame.module.empty()) continue;
      std::error_code missing;
      const fs::path real = fs::canonical(cwd / frame.module, missing);
      if (!missing) frame.module = valid_utf8(real.string());
      frames.push_back(&frame);
    }
  }
  inspect::name_from_files(frames);
}

}  // namespace

std::string GuardRecord::text(const std::string& key) const {
  const auto found = values.find(key);
  return found != values.end() ? found->second : "";
}

long long GuardRecord::number(const std::string& key) const { return parse_integer(text(key)).value_or(0); }

GuardRecord parse_guard_record(std::string_view text) {
  GuardRecord record;
  for (const std::string& line : split_lines(valid_utf8(text))) {
    const auto [key, value] = split_at_first(line, ' ');
    const auto [digits, rest] = split_at_first(value, ' ');
    const long long number = parse_integer(digits).value_or(0);
    if (key == "stack") {
      record.stacks.push_back({.role = rest,
                               .thread = {.id = digits,
                                          .name = digits == record.text("process") ? "main" : "",
                                          .faulting = rest == "fault"},
                               .lock = record.text("lock")});
    } else if (key == "native" && !record.stacks.empty()) {
      record.stacks.back().thread.native_frames.push_back(
          {.module = rest, .offset = static_cast<std::uint64_t>(number)});
    } else if (key == "python" && !record.stacks.empty()) {
      const auto [function, file] = split_at_first(rest, '\t');
      record.stacks.back().thread.python_frames.push_back({file, static_cast<int>(number), function});
    } else {
      record.values[key] = value;
    }
  }
  return record;
}

std::optional<Explanation> read_guard_records(const fs::path& folder, const Observation& seen,
                                              const fs::path& cwd) {
  std::error_code ignored;
  if (!fs::exists(folder / "started", ignored)) return Explanation{.unwatched = true};
  std::optional<Explanation> explanation;
  if (const std::vector<GuardRecord> errors = records_of_kind(folder, "error"); !errors.empty()) {
    explanation = explain_heap_error(errors.front());
  } else if (seen.ending == Ending::timed_out || seen.ending == Ending::stalled) {
    explanation = explain_waits(records_of_kind(folder, "wait"), seen.threads);
  }
  if (explanation) name_native_frames(*explanation, cwd);
  return explanation;
}

}  // namespace crashbisect::trial

// Records for the tests to render.
#pragma once

#include <gmock/gmock.h>

#include <algorithm>

#include "base/text.h"
#include "model/summary.h"
#include "report/report.h"

namespace crashbisect::report {

inline Point at_version(const std::string& version) { return {{"widget", version}, {"param.size", "32"}}; }

inline Cell counted_cell(const Point& point, int hits, int trials) {
  Cell cell{.point = point, .conditions = {.traced = true, .jobs = 2}, .trials = trials, .hits = hits};
  if (hits > 0) cell.outcomes[Outcome::crash] = hits;
  if (hits < trials) cell.outcomes[Outcome::pass] = trials - hits;
  const double rate = static_cast<double>(hits) / trials;
  cell.rate = {rate / 2, std::min(1.0, rate + 3.0 / trials)};
  return cell;
}

inline Cell unbuildable_cell(const Point& point, const std::string& reason) {
  return {.point = point, .trials = 1, .outcomes = {{Outcome::unbuildable, 1}}, .reason = reason};
}

inline SignatureSummary crash_signature(const std::string& id, const std::string& signal, Match match,
                                        int count) {
  SignatureSummary signature{.match = match, .count = count, .sightings = {{at_version("1.2"), count}}};
  signature.event = {.kind = Outcome::crash,
                     .signature = id,
                     .family = "memory",
                     .signal = signal,
                     .faulting_thread = FaultingThread::python,
                     .python_frames = {{"repro.py", 7, "main"}},
                     .native_frames = {{"/env/widget/libwidget.so", "widget::spin", 0x1a2b, ""}},
                     .module = "libwidget.so",
                     .owner = "widget"};
  signature.errors = "Fatal Python error\n";
  return signature;
}

// A `run` over widget 1.0 to 1.4, which hits from 1.2 on. 1.3 was never tried.
inline RunRecord matrix_record() {
  RunRecord record;
  auto& plan = record.plan;
  plan.id = "r1";
  plan.created = "2024-05-01T12:00:00Z";
  plan.tool_version = "1.0.0";
  plan.recipe.name = "spin";
  plan.recipe.workload = {.script = "/home/zelda/bugs/repro.py", .args = {"--size", "{size}"}, .timeout = 20};
  plan.machine = {.os = "Debian 12",
                  .libc = "glibc 2.36",
                  .cpu = "Some CPU",
                  .cores = 2,
                  .host = "hyrule.example.org",
                  .user = "zelda",
                  .home = "/home/zelda"};
  record.files["repro.py"] = "import widget\nwidget.spin()\n";
  auto& summary = record.summary;
  summary.state = RunState::finished;
  summary.trials = 120;
  summary.seconds = 42;
  summary.axes = {{"widget", {"1.0", "1.1", "1.2", "1.3", "1.4"}}, {"param.size", {"32"}}};
  summary.cells = {counted_cell(at_version("1.0"), 0, 10), counted_cell(at_version("1.1"), 0, 50),
                   counted_cell(at_version("1.2"), 9, 40), counted_cell(at_version("1.4"), 12, 20)};
  for (auto& cell : summary.cells) {
    cell.lock = cell.point["widget"];
    summary.locks[cell.lock] = {"3.9.18",
                                {{.name = "numpy", .version = "1.22.4", .hashes = {"sha256:aa"}},
                                 {.name = "widget", .version = cell.lock, .hashes = {"sha256:bb"}}}};
  }
  summary.signatures = {crash_signature("s1", "SIGSEGV", Match::target, 21)};
  return record;
}

// The same trials as a bisect.
inline RunRecord found_record() {
  auto record = matrix_record();
  record.plan.settings.mode = Mode::bisect;
  record.plan.good = at_version("1.0");
  record.plan.bad = at_version("1.4");
  record.summary.answer =
      Answer{.status = Status::found,
             .confidence = 0.9934,
             .culprits = {"widget"},
             .last_good = at_version("1.1"),
             .first_bad = at_version("1.2"),
             .excluded_rate = 0.0881,
             .never_tried = {at_version("1.3")},
             .posterior = {{at_version("1.1"), 0.0066}, {at_version("1.2"), 0.9934}, {at_version("1.3"), 0}},
             .pins = {"widget<1.2"}};
  return record;
}

// The terminal's text with its line breaks and padding undone.
inline std::string terminal_words(const RunRecord& record) {
  auto words = split(replace_all(render_terminal(record, Colour::off), "\n", " "), ' ');
  std::erase(words, "");
  return join(words, " ");
}

inline constexpr ReportFormat all_formats[] = {ReportFormat::markdown, ReportFormat::html, ReportFormat::json,
                                               ReportFormat::junit};

template <typename... Parts>
auto has_all(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(std::string(parts))...);
}

template <typename... Parts>
auto has_none(const Parts&... parts) {
  return testing::AllOf(testing::Not(testing::HasSubstr(std::string(parts)))...);
}

}  // namespace crashbisect::report

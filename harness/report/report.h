// A run, written out for people and programs.
#pragma once

#include <string>

#include "model/summary.h"

namespace crashbisect::report {

enum class ReportFormat { markdown, html, json, junit };
enum class Colour { off, on };

// Safe to share: no home folder, user name, host name or secret, and the workload's output stays text.
std::string render_report(const RunRecord& record, ReportFormat format);
// What `run`, `bisect` and `resume` print at their end: the table, the crashes and the answer.
std::string render_terminal(const RunRecord& record, Colour colour);
// One line that states the finding.
std::string finding_title(const RunRecord& record);

}  // namespace crashbisect::report

#include "cli/result.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/process.h"
#include "cli/diagnosis.h"
#include "cli/session.h"
#include "model/sides.h"
#include "report/report.h"

namespace crashbisect::cli {
int exit_code_for(const Summary& summary) {
  const bool any_hit = std::ranges::any_of(summary.cells, [](const Cell& cell) { return cell.hits > 0; });
  const bool any_clean = std::ranges::any_of(
      summary.cells, [](const Cell& cell) { return cell.outcomes.contains(Outcome::pass); });
  if (!any_hit && !any_clean) return exit_code::nothing_learnt;
  if (!summary.answer) return any_hit ? exit_code::negative : exit_code::ok;
  const Status status = summary.answer->status;
  return status == Status::found || status == Status::range ? exit_code::ok : exit_code::negative;
}

int print_result(const RunRecord& record, ResultForm form, const fs::path& run_folder) {
  const bool coloured = isatty(STDOUT_FILENO) != 0 && !variable("NO_COLOR") && variable("TERM") != "dumb";
  const std::string text =
      form == ResultForm::json
          ? report::render_report(record, report::ReportFormat::json)
          : report::render_terminal(record, coloured ? report::Colour::on : report::Colour::off);
  std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
  if (!run_folder.empty()) print_report_paths(run_folder);
  const Mode mode = record.plan.settings.mode;
  if (mode == Mode::explain) return explain_exit_code(record.summary);
  if (mode == Mode::reduce) return reduce_exit_code(record.summary);
  if (mode == Mode::verify) return verify_exit_code(record.summary);
  const int code = exit_code_for(record.summary);
  const auto all_passed = [](const Cell& cell) { return passes_of(cell) == cell.trials; };
  return code == exit_code::ok && record.plan.settings.strict &&
                 !std::ranges::all_of(record.summary.cells, all_passed)
             ? exit_code::negative
             : code;
}

int execute_flags(const SharedFlags& flags, const Recipe& recipe, const Settings& settings,
                  const plan::EndSources& ends) {
  const ResultForm form = flags.json ? ResultForm::json : ResultForm::text;
  if (flags.dry_run) {
    print_dry_run(recipe, settings, ends, form);
    return exit_code::ok;
  }
  const fs::path results = results_folder(flags.results);
  RunRecord record = execute(recipe, settings, results, ends);
  add_suspect_commits(record, results);
  return print_result(record, form, results / record.plan.id);
}

void print_report_paths(const fs::path& run_folder) {
  if (fs::exists(run_folder / "report.md")) {
    std::fputs(
        fmt::format("\nReports: {0}/report.md\n         {0}/report.html\n", run_folder.string()).c_str(),
        stderr);
  }
}

}  // namespace crashbisect::cli

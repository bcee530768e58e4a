#include <fmt/core.h>

#include <algorithm>

#include "report/formats/formats.h"
#include "report/view/escape.h"
#include "report/view/labels.h"
#include "report/view/overview.h"
#include "report/view/sides.h"
#include "report/view/stacks.h"
#include "report/view/table.h"

namespace crashbisect::report {
namespace {

// The hits' endings at a point, each with its stacks and the end of its log.
void add_endings(View& test, const RunRecord& record, const Point& point) {
  for (const auto& signature : record.summary.signatures) {
    const auto here = [&](const Sighting& sighting) { return sighting.point == point; };
    if (counts_as_target(signature) &&
        std::any_of(signature.sightings.begin(), signature.sightings.end(), here)) {
      test.add("failure_endings", signature_view(record, signature, {20, 0, 20}));
    }
  }
}

}  // namespace

std::string junit_report(const RunRecord& record) {
  const auto& summary = record.summary;
  const PointLabels labels(record);
  const auto usual = usual_conditions(summary);
  auto view = overview_of(record);
  int failures = 0;
  int errors = 0;
  int skipped = 0;
  for (const auto& cell : summary.cells) {
    const bool untestable = cell.trials == 0 || cell.outcomes.contains(Outcome::unbuildable) ||
                            cell.outcomes.contains(Outcome::unsupported);
    // CI systems follow a test by its name, so this one is complete and the same in every run.
    auto name = describe(labels.shown(cell.point));
    if (cell.conditions != usual) name += " (" + differing_conditions_label(cell.conditions, usual) + ")";
    View test;
    test.set("point", on_one_line(name))
        .set("time", fmt::format("{:.3f}", cell.mean_seconds * cell.trials))
        .set("hits", hits_label(cell))
        .set("rate", interval_label(cell.rate))
        .set("remark", other_outcomes(summary, cell))
        .flag("failure", cell.hits > 0)
        .flag("skip", !has_verdict(cell) && untestable)
        .flag("error", !has_verdict(cell) && !untestable);
    if (cell.hits > 0) {
      add_endings(test, record, cell.point);
      ++failures;
    } else if (!has_verdict(cell)) {
      ++(untestable ? skipped : errors);
    }
    view.add("tests", test);
  }
  view.number("test_count", std::ssize(summary.cells))
      .number("failure_count", failures)
      .number("error_count", errors)
      .number("skip_count", skipped)
      .set("time", fmt::format("{:.3f}", summary.seconds));
  return render_template("junit.xml", view, escape_xml);
}

}  // namespace crashbisect::report

#include "report/report.h"

#include "report/formats/formats.h"
#include "report/privacy/shareable.h"
#include "report/view/escape.h"
#include "report/view/overview.h"
#include "report/view/reduction.h"

namespace crashbisect::report {

std::string render_report(const RunRecord& record, ReportFormat format) {
  const auto shared = shareable_record(with_reduced_script(record));
  switch (format) {
    case ReportFormat::markdown:
      return markdown_report(shared);
    case ReportFormat::html:
      return html_report(shared);
    case ReportFormat::junit:
      return junit_report(shared);
    case ReportFormat::json:
      break;
  }
  return json_report(shared);
}

std::string finding_title(const RunRecord& record) {
  return escape_plain(finding_of(shareable_record(record)).title);
}

}  // namespace crashbisect::report

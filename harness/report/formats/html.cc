#include "report/formats/formats.h"
#include "report/view/charts.h"
#include "report/view/escape.h"
#include "report/view/facts.h"
#include "report/view/sides.h"
#include "report/view/stacks.h"

namespace crashbisect {

std::string html_report(const RunRecord& record) {
  // A page has room for nearly everything; these only keep it quick to open.
  constexpr size_t most_rows = 5000;
  constexpr EvidenceLimits limits{.frames = 100, .threads = 40, .log_lines = 500};

  auto view = facts_of(record, most_rows);
  view.set("plain_title", escape_plain(view.texts["title"]));
  add_heat_map(view, record);
  add_rate_chart(view, record);
  add_posterior_chart(view, record);
  const auto* leading = leading_signature(record.summary);
  for (const auto& signature : record.summary.signatures) {
    view.add(counts_as_target(signature) ? "targets" : "others",
             signature_view(record, signature, limits).flag("open", &signature == leading));
  }
  return render_template("report.html", view, escape_html);
}

}  // namespace crashbisect

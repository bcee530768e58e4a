// The pictures of the HTML report, laid out. Each is a list of `view` that stays empty if there is nothing to
// draw.
#pragma once

#include "model/summary.h"
#include "report/view/view.h"

namespace crashbisect::report {

// `heat`: the main axis across, and a row for each combination of the others.
void add_heat_map(View& view, const RunRecord& record);
// `rate_chart`: rates and their intervals along the main axis, through the bad side.
void add_rate_chart(View& view, const RunRecord& record);
// `posterior_chart`: the chance that the edge is at each point.
void add_posterior_chart(View& view, const RunRecord& record);

}  // namespace crashbisect::report

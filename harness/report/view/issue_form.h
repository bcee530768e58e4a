// The environment, in the form that the blamed project's bug reports ask for. The forms are in
// embedded/issue_forms.yaml.
#pragma once

#include "model/summary.h"
#include "report/view/sections.h"

namespace crashbisect::report {

// The form of the answer's culprit, or else of the package that crashed. It has no paragraphs if that project
// isn't in the table, or if the failing side has no lock.
Section issue_form_section(const RunRecord& record);

}  // namespace crashbisect::report

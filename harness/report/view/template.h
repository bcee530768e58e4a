// The part of Mustache that our templates use: {{name}}, {{&unescaped}}, {{#section}}, {{^inverted}} and
// {{>file_ext}}. No library for it is in both Debian and conda-forge.
#pragma once

#include <string>

#include "report/view/view.h"

namespace crashbisect::report {

std::string fill_template(std::string source, const View& view, Escape escape);

}  // namespace crashbisect::report

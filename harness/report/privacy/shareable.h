// Takes out of a record what must not be shown.
#pragma once

#include <string_view>

#include "model/summary.h"

namespace crashbisect::report {

inline constexpr std::string_view user_stand_in = "USER";

// For the user's own terminal: no secrets, and only printable text. `files` is left empty.
RunRecord displayable_record(const RunRecord& record);

// For everyone else: the home folder is also "~", the user "USER", the host "HOST" and other nodes "NODE1"
// and so on. Files keep their bytes otherwise; one that isn't text and has any of this is dropped.
RunRecord shareable_record(const RunRecord& record);

// Whether something in it was masked.
bool has_secret(std::string_view text);

}  // namespace crashbisect::report

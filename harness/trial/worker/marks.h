// Fills in a launch with the folder and the port that its trial got.
#pragma once

#include <string>
#include <string_view>

#include "model/launch.h"
#include "trial/worker/confinement.h"
#include "trial/worker/resources.h"

namespace crashbisect::trial {

bool has_mark(Launch& request, std::string_view mark);
void replace_mark(Launch& request, std::string_view mark, const std::string& value);
bool needs_folder(Launch& request);
void move_into(const TrialFolder& folder, Launch& request);
void set_user_variables(const Account& account, Launch& request);

}  // namespace crashbisect::trial

// From a recipe and settings to a plan: ranges become values, and the ends become points.
#pragma once

#include "env/installer.h"
#include "model/plan.h"

namespace crashbisect::plan {

// The two ends as whole environments: package lists or environment folders, or two days.
struct EndSources {
  std::string good_env{};
  std::string bad_env{};
  std::string good_date{};
  std::string bad_date{};
};

// Whether the job has packages, but nothing says which to vary. A bisect is then a diagnosis.
bool leaves_packages_open(const Recipe& recipe, const EndSources& ends);

// `plan` has its recipe, settings and machine; `settings.jobs` is 0 unless the user chose it. Fills in the
// axes, the points or the ends, and the width. Builds no environment. Throws UserError.
void complete_plan(Plan& plan, const EndSources& ends, env::Installer& installer);

// For `verify`: makes the plan's bad point, with these values as the user typed them, its candidate.
void plan_candidate(Plan& plan, const Point& changes, env::Installer& installer);

}  // namespace crashbisect::plan

// Running a bundle's two sides again. `bundle` is what open_bundle returned.
#pragma once

#include <string>

#include "model/recipe.h"
#include "model/summary.h"

namespace crashbisect::report {

// A recipe that includes one point for each side, the bad one first, with every package pinned to that side's
// lock. It takes from the bundle only what `replay_preview` shows. The workload's files belong in `folder`.
Recipe replay_recipe(const RunRecord& bundle, const std::string& folder);

// Puts this user's home and name where the reporter's were, and forgets the reporter's folders that aren't
// here and can be done without. Throws UserError for those that can't. A reduced script runs from `folder`.
void fit_to_this_machine(Recipe& recipe, const RunRecord& bundle, const std::string& folder);

// Writes the workload's files into `folder`, and nowhere else. Beside a wrapped job's reduced script it puts
// links to the other files of the job's folder.
void unpack_workload(const RunRecord& bundle, const std::string& folder);

// All that the recipe would install and run.
std::string replay_preview(const RunRecord& bundle, const Recipe& recipe, int trials);

// Whether the same crash came back, and how each side compares with the report.
std::string replay_verdict(const RunRecord& bundle, const RunRecord& replay);

enum class ReplayResult {
  none,
  same,       // a signature of the report
  related,    // another ending of the same family, as a corrupted heap has many
  different,  // hits, but nothing like the report's
};
ReplayResult replay_result(const RunRecord& bundle, const RunRecord& replay);

// What `replay_recipe` made, as a recipe file that `crashbisect run` takes.
std::string recipe_text(const Recipe& recipe);

}  // namespace crashbisect::report

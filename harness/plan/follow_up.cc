#include "plan/follow_up.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "model/sides.h"

namespace crashbisect::plan {
namespace {

// The user's own bad end if it has hit, else the bad side of the edge.
const Cell* crashing_cell(const RunRecord& record) {
  const Cell* best = nullptr;
  for (const Cell& cell : record.summary.cells) {
    if (cell.point == record.plan.bad && cell.hits > (best != nullptr ? best->hits : 0)) best = &cell;
  }
  return best != nullptr ? best : sides_of(record).bad;
}

// The virtual environment that a job which ran as it is has loaded its packages from, or "".
std::string environment_of(const Event& crash) {
  std::vector<std::string> files{crash.module};
  std::ranges::transform(crash.python_frames, std::back_inserter(files), &PythonFrame::file);
  for (const std::string& file : files) {
    const std::string root = file.substr(0, file.rfind("/lib", file.find("/site-packages/")));
    if (contains(file, "/site-packages/") && fs::exists(root + "/pyvenv.cfg")) return root;
  }
  return "";
}

}  // namespace

Plan plan_follow_up(const RunRecord& earlier, Mode mode) {
  const Cell* bad = crashing_cell(earlier);
  if (bad == nullptr) {
    throw UserError(fmt::format(
        "no trial of run {} crashed, so there is nothing to {}; name another run, or give a command after --",
        earlier.plan.id, name_of_value(mode)));
  }
  const Cell* good = sides_of(earlier).good;
  Plan plan{
      .recipe = earlier.plan.recipe,
      .settings = earlier.plan.settings,
      .axes = earlier.summary.axes,
      .good = good != nullptr ? good->point : Point{},
      .bad = bad->point,
      .checkout = earlier.plan.checkout,
      .earlier = {
          .run = earlier.plan.id, .conditions = bad->conditions, .hits = bad->hits, .trials = bad->trials}};
  for (const SignatureSummary& signature : earlier.summary.signatures) {
    if (counts_as_target(signature)) plan.earlier.target.emplace_back(signature.event).threads.clear();
  }
  // `watch` expects the signal that it saw, but the crash's own stack says more.
  if (!earlier.summary.findings.ranks.empty()) plan.recipe.expect.signals.clear();
  Settings& settings = plan.settings;
  settings.mode = mode;
  settings.budget_trials = Settings{}.budget_trials;
  settings.budget_seconds = 0;
  settings.reduce = {};
  // That an earlier command ran in place doesn't allow this one to.
  if (settings.protection.view == ViewChoice::in_place) settings.protection.view = ViewChoice::automatic;
  settings.protection.network = false;
  if (mode != Mode::diagnose) return plan;

  // A diagnosis is planned from its recipe, and has a report of its own.
  plan.earlier.run.clear();
  EnvironmentSpec& spec = plan.recipe.environment;
  if (!needs_environment(plan) && !plan.earlier.target.empty()) {
    spec.copy_of = environment_of(plan.earlier.target.front());
    spec.in_place = !spec.copy_of.empty();
  }
  if (!plan.recipe.bad.empty()) return plan;
  plan.recipe.matrix.clear();
  plan.recipe.include.clear();
  for (const auto& [axis, value] : plan.bad) plan.recipe.matrix.push_back({axis, {value}});
  return plan;
}

}  // namespace crashbisect::plan

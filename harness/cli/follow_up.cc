#include "cli/follow_up.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "model/sides.h"
#include "plan/masking.h"
#include "recipe/load.h"
#include "store/results.h"
#include "trial/machine.h"

namespace crashbisect::cli {
namespace {

// The user's own bad end if it has hit, else the bad side of the edge.
const Cell* crashing_cell(const RunRecord& record) {
  const Cell* best = nullptr;
  for (const Cell& cell : record.summary.cells) {
    if (cell.point == record.plan.bad && cell.hits > (best != nullptr ? best->hits : 0)) best = &cell;
  }
  return best != nullptr ? best : sides_of(record).bad;
}

bool names_recipe(const std::string& word) {
  if (word.empty()) return false;
  return fs::is_regular_file(word) || fs::exists(fs::path(word) / "recipe.yaml") ||
         std::ranges::count(recipe::shipped_recipe_names(), word) > 0;
}

}  // namespace

bool names_stored_run(const SharedFlags& flags) {
  const std::string& word = flags.recipe.recipe;
  return !word.empty() && !names_recipe(word) && fs::is_directory(results_folder(flags.results) / word);
}

Plan plan_follow_up(const RunRecord& earlier, Mode mode, SecretMask& secrets) {
  const Cell* bad = crashing_cell(earlier);
  if (bad == nullptr) {
    throw UserError(fmt::format(
        "no trial of run {} crashed, so there is nothing to {}; name another run, or give a command after --",
        earlier.plan.id, name_of_value(mode)));
  }
  const Cell* good = sides_of(earlier).good;
  Plan plan = plan::unmasked_plan(earlier.plan, plan::secrets_of(earlier.plan, secrets));
  secrets = plan::secrets_of(plan, secrets);
  plan.earlier = {
      .run = earlier.plan.id, .conditions = bad->conditions, .hits = bad->hits, .trials = bad->trials};
  for (const SignatureSummary& signature : earlier.summary.signatures) {
    if (signature.match == Match::other) continue;
    plan.earlier.target.push_back(signature.event);
    plan.earlier.target.back().threads.clear();
  }
  plan.id = store::new_run_id();
  plan.created = utc_now();
  plan.command_line = own_command_line();
  plan.settings.mode = mode;
  plan.settings.budget_trials = Settings{}.budget_trials;
  plan.settings.budget_seconds = 0;
  plan.machine = trial::describe_machine();
  plan.axes = earlier.summary.axes;
  plan.bad = bad->point;
  plan.good = good != nullptr ? good->point : Point{};
  plan.points.clear();
  plan.notes.clear();
  return plan;
}

Plan plan_follow_up(const SharedFlags& flags, Mode mode, SecretMask& secrets) {
  Settings settings = shared_settings(flags, Mode::run);
  if (flags.recipe.command.empty() && !names_recipe(flags.recipe.recipe)) {
    Plan plan =
        plan_follow_up(load_record(results_folder(flags.results), flags.recipe.recipe), mode, secrets);
    if (settings.jobs > 0) plan.settings.jobs = settings.jobs;
    if (!flags.cache.empty()) plan.settings.cache = settings.cache;
    plan.settings.trace = plan.settings.trace && settings.trace;
    // That an earlier command ran in place doesn't allow this one to.
    ProtectionSettings& protection = plan.settings.protection;
    if (protection.view == ViewChoice::in_place) protection.view = ViewChoice::automatic;
    protection.network = false;
    protection = with_protection_flags(protection, flags.protection);
    return plan;
  }
  Recipe recipe = recipe::load_recipe(flags.recipe, settings.cache);
  if (!recipe.bad.empty()) {
    // The recipe's bad end is where it crashes, with every other axis at its first value.
    for (AxisSpec& axis : recipe.matrix) {
      const std::string first = axis.values.empty() ? axis.from : axis.values.front();
      axis.values = {recipe.bad.contains(axis.id) ? recipe.bad.at(axis.id) : first};
    }
    recipe.include = {recipe.bad};
  }
  Plan plan = make_plan(recipe, settings, {}, secrets);
  if (plan.points.size() != 1) {
    throw UserError(
        fmt::format("{} takes one point that crashes, and this has {}; give each axis one value with --set",
                    name_of_value(mode), plan.points.size()));
  }
  plan.settings.mode = mode;
  plan.bad = std::exchange(plan.points, {}).front();
  return plan;
}

}  // namespace crashbisect::cli

// A made-up project with known bugs, and a diagnosis of it with no process, store or installer.
#pragma once

#include <algorithm>
#include <csignal>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "../stages/observations.h"
#include "base/error.h"
#include "engine/stages/cells.h"
#include "workflow/workflow.h"

namespace crashbisect::workflow {

// The releases from `first` up to, but without, `end`.
struct Stretch {
  int first = 0;
  int end = 0;

  [[nodiscard]] bool has(int release) const { return first <= release && release < end; }
};

// Its releases are 1.0, 1.1 and so on.
struct Package {
  std::string name{};
  int releases = 9;
  int installed = 5;
  bool on_stack = false;
  Stretch bug{};  // empty unless it is a culprit
  Stretch broken{};
  bool fails_to_build = false;  // where it is broken; else it fails to import
  Stretch second_bug{};
  bool is_yanked = false;  // the installed release
};

struct World {
  std::vector<Package> packages{};
  bool either_is_enough = false;  // of two culprits; else it takes both. With none, every trial may crash.
  double rate = 1;
  double rate_elsewhere = 0;  // above 0, the bug is a rise
  double amplified_rate = 0;  // with delays after `free`; 0 if they change nothing
  double second_bug_rate = 1;
  bool second_bug_is_a_segfault = false;
  Point earlier_lock{};

  static std::string version(int release) { return "1." + std::to_string(release); }
  static int release_at(const Point& point, const Package& package) {
    const auto value = point.find(AxisId(package.name));
    return value == point.end() ? package.installed : std::stoi(value->second.substr(2));
  }
  [[nodiscard]] const Package& package(const AxisId& id) const {
    return *std::ranges::find(packages, id.name(), &Package::name);
  }
  [[nodiscard]] std::vector<const Package*> culprits() const {
    std::vector<const Package*> found;
    for (const Package& one : packages) {
      if (one.bug.end > 0) found.push_back(&one);
    }
    return found;
  }
  [[nodiscard]] const Package* first_in(Stretch Package::*stretch, const Point& point) const {
    const auto found = std::ranges::find_if(packages, [&](const Package& one) {
      return (one.*stretch).end > 0 && (one.*stretch).has(release_at(point, one));
    });
    return found == packages.end() ? nullptr : &*found;
  }
  // Of the bug, where the job runs at all.
  [[nodiscard]] double rate_at(const Point& point) const {
    const auto has_it = [&](const Package* one) { return one->bug.has(release_at(point, *one)); };
    const bool crashes =
        either_is_enough ? std::ranges::any_of(culprits(), has_it) : std::ranges::all_of(culprits(), has_it);
    return crashes ? rate : rate_elsewhere;
  }
  [[nodiscard]] double second_rate_at(const Point& point) const {
    return first_in(&Package::second_bug, point) != nullptr ? second_bug_rate : 0;
  }
  [[nodiscard]] bool can_be_tested(const Point& point) const {
    return first_in(&Package::broken, point) == nullptr && second_rate_at(point) < 1;
  }
};

class Investigation {
 public:
  explicit Investigation(World made, unsigned seed = 0) : world(std::move(made)), random_(seed) {
    plan.recipe.workload.wrapped = true;
    plan.settings = {.mode = Mode::diagnose,
                     .budget_trials = trials_for_a_diagnosis,
                     .window = true,
                     .auto_amplify = true};
    plan.diagnosis.skipped = {Step::reduce};
  }

  // Gives the workflow all that it asks for, within the plan's budget. A second call resumes.
  Summary run() {
    for (;;) {
      const bool stopped = history.finished() >= plan.settings.budget_trials;
      conclusion = next_step({plan, history, {.stopped = stopped}});
      if (conclusion.chosen_amplifier) history.amplifier = conclusion.chosen_amplifier;
      for (const Note& note : conclusion.announcements)
        trials_until.try_emplace(note.kind, history.finished());
      if (conclusion.lookup) {
        history.lookups[*conclusion.lookup] = answer(*conclusion.lookup);
        continue;
      }
      if (!conclusion.batch || stopped) break;
      invariant(!conclusion.batch->trials.empty(), "the workflow makes progress");
      for (const TrialSpec& spec : conclusion.batch->trials) run_trial(spec);
    }
    std::vector<const engine::PointHistory*> listed;
    return count_cells(plan, history, conclusion, listed);
  }

  World world;
  Plan plan;
  engine::TrialHistory history{{}};
  engine::Conclusion conclusion;
  std::map<NoteKind, int> trials_until;  // each kind of announcement was first made

 private:
  enum class Ending { pass, bug, second_bug, import_error, unbuildable };

  bool chance(double rate) { return std::bernoulli_distribution(rate)(random_); }

  Ending ending_of(const TrialSpec& spec) {
    if (const Package* broken = world.first_in(&Package::broken, spec.point))
      return broken->fails_to_build ? Ending::unbuildable : Ending::import_error;
    if (chance(world.second_rate_at(spec.point))) return Ending::second_bug;
    const double rate = world.rate_at(spec.point);
    const bool is_amplified = spec.conditions.delays == "free" && world.amplified_rate > 0;
    return chance(is_amplified ? rate / world.rate * world.amplified_rate : rate) ? Ending::bug
                                                                                  : Ending::pass;
  }

  void run_trial(const TrialSpec& spec) {
    const Ending ending = ending_of(spec);
    TrialRecord trial{
        .spec = spec, .unbuildable = ending == Ending::unbuildable, .observation = engine::passing()};
    Observation& seen = trial.observation;
    if (ending == Ending::bug) seen = engine::segfault_in("bug");
    if (ending == Ending::bug && world.amplified_rate > 0) seen.threads.resize(2);
    if (ending == Ending::second_bug)
      seen = world.second_bug_is_a_segfault
                 ? engine::segfault_in("other")
                 : engine::heap_abort("F0101 00:00:00.000000 1 x.cc:1] Check failed: n > 0");
    if (ending == Ending::import_error)
      seen = {
          .exit_code = 1,
          .seconds = 0.1,
          .errors =
              "Traceback (most recent call last):\n  File \"a.py\", line 1, in <module>\nImportError: no\n"};
    seen.id = history.launch(spec);
    seen.traced = spec.conditions.traced;
    if (!events_.contains(ending)) events_[ending] = engine::event_of(trial);
    history.record(trial, events_[ending]);
  }

  [[nodiscard]] LookupResult answer(const Lookup& lookup) const {
    LookupResult result;
    if (lookup.kind == LookupKind::suspects) {
      for (const Package& one : world.packages) {
        result.context.packages.push_back({AxisId(one.name), World::version(one.installed),
                                           one.on_stack ? Involvement::on_stack : Involvement::imported});
      }
      std::ranges::stable_sort(result.context.packages, {}, &SuspectPackage::involvement);
      if (!world.earlier_lock.empty()) result.context.earlier_locks = {world.earlier_lock};
      return result;
    }
    const Package& package = world.package(AxisId(lookup.package));
    for (int release = 0; release < package.releases; ++release) {
      result.releases.push_back({World::version(release)});
      result.releases.back().yanked = package.is_yanked && release == package.installed;
      if (!result.versions.empty() || World::version(release) == lookup.ends.at(0))
        result.versions.push_back(World::version(release));
    }
    return result;
  }

  std::mt19937 random_;
  std::map<Ending, Event> events_;
};

}  // namespace crashbisect::workflow

#include "workflow/workflow.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/text.h"
#include "engine/stages/check.h"
#include "engine/stages/stages.h"
#include "engine/stages/steps.h"
#include "packaging/version.h"
#include "workflow/locator.h"

namespace crashbisect::workflow {
namespace {

using engine::Conclusion;
using engine::has_edge;
using engine::StageInput;

// Reducing has no natural end, and the pins wait for it. So it gets the time of a few runs of the job, or a
// minute for a quick one. `crashbisect reduce` has no such limit.
constexpr double runs_for_reducing = 10;
constexpr double least_seconds_for_reducing = 60;
constexpr size_t most_suspects_named = 5;

struct Search {
  Plan plan;
  Conclusion found;

  [[nodiscard]] const Answer& answer() const { return *found.answer; }
};

class Diagnoser {
 public:
  explicit Diagnoser(const StageInput& input)
      : input_(input), plan_(input.plan), result_(catch_crash(input)) {}

  Conclusion run() {
    if (catch_and_rank()) {
      has_ends() ? void(main_ = search(plan_for_search())) : search_packages();
      take_extra(Step::explain, Mode::explain, engine::explain);
      take_extra(Step::reduce, Mode::reduce, engine::reduce);
      confirm();
    }
    if (!main_) {
      result_.ends = {.bad = plan_.bad};
      note_error_at_bad_end(input_, result_);
      return std::move(result_);
    }
    const Conclusion& found = main_->found;
    const std::optional<Advice> early = result_.answer ? result_.answer->advice : std::nullopt;
    result_.answer = found.answer;
    if (!result_.answer->advice && !found.complete()) result_.answer->advice = early;
    result_.targets = found.targets;
    result_.conditions = found.conditions;
    result_.ends = {main_->plan.good, main_->plan.bad, main_->plan.recipe.follow};
    result_.added_axes = main_->plan.axes;
    result_.added_axes.insert(result_.added_axes.end(), found.added_axes.begin(), found.added_axes.end());
    result_.notes.insert(result_.notes.end(), found.notes.begin(), found.notes.end());
    return std::move(result_);
  }

 private:
  // A recipe may say what to search.
  [[nodiscard]] bool has_ends() const { return !plan_.recipe.bad.empty(); }
  [[nodiscard]] bool skips(Step step) const { return std::ranges::count(plan_.diagnosis.skipped, step) > 0; }
  [[nodiscard]] bool is_quick() const { return plan_.settings.quick || skips(Step::confirm); }

  // A note that is shown at once, and kept for the report.
  template <typename... Values>
  void tell(NoteKind kind, const Values&... values) {
    result_.announce(kind, values...);
    result_.note(kind, values...);
  }

  bool look_up_context(const engine::CountedTrial& trial) {
    const LookupResult* found = result_.look_up(
        input_.history,
        {.kind = LookupKind::suspects, .ends = {std::to_string(trial.id)}, .point = plan_.bad});
    crash_ = {with_endings_at(
                  input_.history, {plan_.bad, result_.conditions},
                  with_endings_at(input_.history, {plan_.bad, input_.conditions()}, result_.targets.front())),
              result_.conditions, found != nullptr ? &found->context : nullptr};
    return found != nullptr;
  }

  // The first hit as the user runs the job, else under the amplifier.
  [[nodiscard]] const engine::CountedTrial* first_hit() const {
    const engine::Matching matching = match_classes(input_.history, result_.targets.front());
    for (const Conditions& conditions : {input_.conditions(), result_.conditions}) {
      const engine::PointHistory* entry = input_.history.find({plan_.bad, conditions});
      if (entry == nullptr || count_trials(input_.history, *entry, matching).hits() == 0) continue;
      return &*std::ranges::min_element(entry->counted, {}, [&](const engine::CountedTrial& trial) {
        return matching.matches[trial.outcome_class];
      });
    }
    return nullptr;
  }

  // Only a pass with other releases shows how long the job may be idle.
  void tell_hang_from_wait(const engine::PointHistory& own) {
    result_.batch.reset();
    result_.announce(NoteKind::bad_end_idle);
    if (!look_up_context(own.counted.front())) return;
    std::vector<Point> points = Locator(input_, crash_, result_).first_tries();
    if (has_ends() && plan_.good.size() == plan_.bad.size()) points = {plan_.good};
    points.push_back(plan_.bad);
    result_.want(look_for_a_pass(input_, points));
  }

  // True once the crash is caught, and a search is of use.
  bool catch_and_rank() {
    if (look_for_a_pass(input_, {plan_.bad})) {
      tell_hang_from_wait(*input_.history.find({plan_.bad, input_.conditions()}));
      return false;
    }
    const engine::CountedTrial* hit = first_hit();
    if (hit == nullptr) {
      const bool has_passed = input_.history.slowest_pass() > 0;
      if (has_passed && (result_.complete() || input_.capacity.stopped)) tell(NoteKind::no_crash);
      return false;
    }
    job_seconds_ = hit->seconds;
    result_.announce(NoteKind::caught, headline(input_.history.classes()[hit->outcome_class].event));
    if (!result_.complete() || !look_up_context(*hit)) return false;
    const CrashContext& context = *crash_.context;
    if (!context.known_cause.empty())
      tell(context.needs_no_search ? NoteKind::needs_no_search : NoteKind::known_cause, context.known_cause);
    std::vector<std::string> names;
    int others = 0;
    for (const SuspectPackage& package : context.packages) {
      if (package.involvement > Involvement::imported) continue;
      names.size() < most_suspects_named ? names.push_back(package.id.name() + " " + package.version)
                                         : void(++others);
    }
    if (!context.needs_no_search && !has_ends() && !names.empty())
      result_.announce(NoteKind::suspects,
                       join(names, ", ") + (others > 0 ? fmt::format(" and {} more", others) : ""));
    return !context.needs_no_search;
  }

  // It stops at the edges. Confirming them comes last, since it takes most trials.
  [[nodiscard]] Plan plan_for_search() const {
    Plan plan = plan_;
    plan.diagnosis.caught_at = plan_.bad;
    if (!has_ends()) plan.good = plan_.bad;
    plan.recipe.follow.insert(crash_.context->follow.begin(), crash_.context->follow.end());
    plan.settings.mode = Mode::bisect;
    plan.settings.quick = true;
    plan.settings.exclude_rate = 0;
    plan.diagnosis.confirms_later = !is_quick() || plan_.settings.exclude_rate > 0;
    plan.settings.amplify = plan.settings.auto_amplify = false;
    return plan;
  }

  // Makes the package an axis of the plan, with the user's release at the bad end. Without `good`, the search
  // finds a good end by itself. False while the releases are looked up.
  bool add_axis(Plan& plan, const AxisId& id, const std::string& passing, std::optional<std::string> good) {
    const std::vector<Release>* releases = Locator(input_, crash_, result_).releases_of(id);
    if (releases == nullptr) return false;
    Axis axis{id};
    for (const Release& release : *releases) {
      axis.values.push_back(release.version);
      if (release.yanked) axis.yanked.push_back(release.version);
    }
    const std::string& own = plan.bad[id] = own_release(id);
    // A lock file may name a build that is no regular release.
    if (std::ranges::count(axis.values, passing) == 0) axis.values = {*(good = passing), own};
    plan.good.erase(id);
    if (good) plan.good[id] = *good;
    std::erase_if(plan.axes, [&](const Axis& other) { return other.id == id; });
    plan.axes.push_back(std::move(axis));
    return true;
  }

  [[nodiscard]] const std::string& own_release(const AxisId& id) const {
    return std::ranges::find(crash_.context->packages, id, &SuspectPackage::id)->version;
  }

  [[nodiscard]] bool is_older(const AxisId& id, const std::string& release) const {
    return release_version(release) < release_version(own_release(id));
  }

  Search search(Plan plan) {
    Conclusion found = engine::bisect({plan, input_.history, input_.capacity});
    result_.want(found.batch);
    if (!result_.lookup) result_.lookup = found.lookup;
    result_.announcements.insert(result_.announcements.end(), found.announcements.begin(),
                                 found.announcements.end());
    return {std::move(plan), std::move(found)};
  }

  // One package gets its whole window. Of several that must all move, each goes no further than it has to.
  std::optional<Search> search_moves(Point moves) {
    std::optional<Search> last;
    std::vector<AxisId> culprits;
    for (const auto& [id, passing] : Point(moves)) {
      Plan plan = plan_for_search();
      plan.settings.window = plan_.settings.window && moves.size() == 1;
      const bool seeks_good_end = moves.size() == 1 && (plan.settings.window || is_older(id, passing));
      for (const auto& [other, value] : moves) {
        if (other == id) continue;
        plan.good[other] = plan.bad[other] = plan.diagnosis.also_moved[other] = value;
        plan.axes.push_back({other, {value}});
      }
      if (!add_axis(plan, id, passing, seeks_good_end ? std::nullopt : std::optional(passing)))
        return std::nullopt;
      Search one = search(std::move(plan));
      if (!one.found.complete()) return one;
      const std::optional<Point>& clean = engine::clean_side(one.answer());
      if (has_edge(one.answer()) && clean) moves[id] = clean->at(id);
      if (has_edge(one.answer())) culprits.push_back(id);
      if (has_edge(one.answer()) || !last) last = std::move(one);
    }
    if (culprits.size() > 1) several_ = culprits;
    return last;
  }

  void search_packages() {
    result_.answer.emplace();
    // A search in which both ends crash clears its packages: the passes that led to it were luck.
    for (std::set<AxisId> cleared;
         result_.complete() && (!main_ || main_->answer().status == Status::no_boundary);) {
      const std::optional<Point> moves = Locator(input_, crash_, result_, {}, cleared).find_culprits();
      if (!moves) break;
      result_.announce(NoteKind::located, describe(*moves));
      Plan plan = plan_for_search();
      Point point = *moves;
      point.insert(plan_.bad.begin(), plan_.bad.end());
      result_.answer->advice = advice_at({plan, input_.history}, point, crash_.target, crash_.conditions);
      main_ = search_moves(*moves);
      for (const auto& [id, value] : *moves) cleared.insert(id);
    }
    if (!main_ && result_.complete()) result_.answer->status = Status::no_boundary;
    if (main_ && result_.complete() && main_->answer().status == Status::not_reproduced)
      result_.note(NoteKind::only_in_place, describe(main_->plan.bad));
    if (main_ && result_.complete() && main_->answer().advice)
      result_.announce(NoteKind::advice_so_far, join(main_->answer().advice->install, " "));
    if (main_ && result_.complete() && has_edge(main_->answer()) && main_->plan.diagnosis.also_moved.empty())
      search_partner();
    name_all_culprits();
  }

  // In a clash, an older release of either package avoids the crash. And a package whose oldest release
  // crashes too may only have a fix for what another one brought.
  void search_partner() {
    const AxisId first = main_->plan.axes.back().id;
    const Answer answer = main_->answer();
    if (first.kind() != AxisKind::package || answer.culprits != std::vector{first}) return;
    const std::optional<Point> moves =
        Locator(input_, crash_, result_, {{first, own_release(first)}}).find_partners();
    if (!moves || moves->size() > 1) return;
    const auto& [partner, passing] = *moves->begin();
    if (!is_older(partner, passing)) {
      Point point = *moves;
      point.insert(main_->plan.bad.begin(), main_->plan.bad.end());
      return check_other_way_out(point, partner.name() + "==" + passing);
    }
    Plan plan = plan_for_search();
    const bool is_clash = answer.last_good.has_value();
    if (is_clash) add_axis(plan, first, answer.last_good->at(first), answer.last_good->at(first));
    if (!add_axis(plan, partner, passing, is_clash ? std::optional(passing) : std::nullopt)) return;
    Search both = search(std::move(plan));
    if (!both.found.complete() || !has_edge(both.answer()) || !both.answer().last_good) return;
    if (!is_clash && answer.advice)
      check_other_way_out(answer.advice->point, join(answer.advice->install, " "));
    if (!is_clash || both.answer().culprits.size() == 2) main_ = std::move(both);
  }

  // Says that this point avoids the crash too, once enough trials show that.
  void check_other_way_out(const Point& point, const std::string& label) {
    const int enough =
        trials_to_tell_from(input_, {plan_.bad, crash_.conditions}, crash_.target, plan_.settings.confidence);
    const engine::SafetyTest test = check_safety(input_, engine::Activity::checking_the_advice,
                                                 {point, crash_.conditions}, enough, result_);
    if (!test.objects() && test.count.clean >= enough)
      result_.note(NoteKind::also_avoids_it, label, test.count.clean, test.count.trials);
  }

  void name_all_culprits() {
    if (several_.empty() || !main_ || !has_edge(main_->answer())) return;
    main_->found.answer->culprits = several_;
    main_->found.note(NoteKind::needs_several_changes, join(names_of(several_), " and "));
  }

  void take_extra(Step step, Mode mode, const engine::Stage& stage) {
    if (skips(step) || (!result_.complete() && !input_.capacity.stopped)) return;
    if (step == Step::reduce && !plan_.diagnosis.reduce_obstacle.empty())
      return tell(NoteKind::step_left_out, name_of_value(step), plan_.diagnosis.reduce_obstacle);
    Plan plan = main_ ? main_->plan : plan_for_search();
    const bool has_good = main_ && has_edge(main_->answer()) && engine::clean_side(main_->answer());
    plan.good = has_good ? *engine::clean_side(main_->answer()) : Point{};
    const engine::PointCount own = count_trials_at(input_.history, {plan_.bad, crash_.conditions},
                                                   match_classes(input_.history, crash_.target));
    plan.earlier = {.target = crash_.target.known,
                    .conditions = crash_.conditions,
                    .hits = own.hits(),
                    .trials = own.trials};
    plan.settings.mode = mode;
    plan.settings.trials = 0;
    plan.settings.reduce.most_seconds =
        std::max(least_seconds_for_reducing, runs_for_reducing * job_seconds_);
    Conclusion extra = stage({plan, input_.history, input_.capacity});
    if (extra.batch) extra.batch->is_extra = true;
    if (result_.complete()) std::tie(result_.batch, result_.lookup) = std::tie(extra.batch, extra.lookup);
    if (const std::optional<Explanation>& found = extra.findings.explanation) {
      result_.findings.explanation = found;
      if (extra.complete() && found->names_a_cause() && found->good_seen == 0)
        result_.announce(NoteKind::explained, replace_all(name_of_value(found->kind), "_", " "));
    }
    if (const std::optional<Reduction>& found = extra.findings.reduction) {
      if (!found->failure.empty()) return tell(NoteKind::step_left_out, name_of_value(step), found->failure);
      result_.findings.reduction = found;
      if (found->replaces_job()) result_.announce(NoteKind::reduced, found->file);
    }
  }

  void confirm() {
    if (!main_ || !result_.complete() || !main_->plan.diagnosis.confirms_later) return;
    Plan plan = main_->plan;
    plan.diagnosis.confirms_later = false;
    plan.settings.quick = is_quick();
    plan.settings.exclude_rate = plan_.settings.exclude_rate;
    main_ = search(std::move(plan));
    name_all_culprits();
  }

  const StageInput& input_;
  const Plan& plan_;
  Conclusion result_;  // what is wanted next, and all that no search holds
  CaughtCrash crash_;
  double job_seconds_ = 0;
  std::optional<Search> main_;   // the search that gives the answer
  std::vector<AxisId> several_;  // the packages that must all move, if there is more than one
};

Conclusion diagnose(const StageInput& input) { return Diagnoser(input).run(); }

}  // namespace

Conclusion next_step(const StageInput& input) {
  static const std::map<Mode, engine::Stage> stages{
      {Mode::run, engine::run_matrix}, {Mode::bisect, engine::bisect}, {Mode::explain, engine::explain},
      {Mode::reduce, engine::reduce},  {Mode::verify, engine::verify}, {Mode::diagnose, diagnose}};
  return stages.at(input.plan.settings.mode)(input);
}

}  // namespace crashbisect::workflow

#include <algorithm>

#include "base/text.h"
#include "base/units.h"
#include "report/bundle/replay.h"
#include "report/bundle/reproduction.h"
#include "report/privacy/shareable.h"
#include "report/view/escape.h"
#include "report/view/finding.h"
#include "report/view/labels.h"
#include "report/view/sides.h"
#include "report/view/view.h"

namespace crashbisect::report {
namespace {

constexpr size_t preview_columns = 90;
constexpr size_t script_lines_shown = 25;

// Nothing is cut, and nothing can start a line of its own.
void add_preview_line(View& view, const std::string& what, const std::string& text) {
  if (text.empty()) return;
  const auto label = what + std::string(12 - what.size(), ' ');
  view.add("lines", View()
                        .set("what", label)
                        .set("text", wrap_words(printable(text), preview_columns, std::string(14, ' '))));
}

void add_preview_of_install(View& view, const Recipe& recipe) {
  const auto& environment = recipe.environment;
  auto packages = environment.conda;
  packages.insert(packages.end(), environment.pip.begin(), environment.pip.end());
  for (const auto& entry : environment.locals) packages.push_back(entry.source);
  if (!environment.python.empty()) packages.insert(packages.begin(), "Python " + environment.python);
  add_preview_line(view, "install", packages.empty() ? "nothing" : join(packages, ", "));
  auto sources = source_options(environment.sources);
  for (const auto& channel : environment.sources.channels)
    sources.insert(sources.end(), {"--channel", channel});
  if (!packages.empty())
    add_preview_line(view, "from", sources.empty() ? "your own index" : shell_join(sources));
  add_preview_line(view, "from source", join(environment.build_from_source, ", "));
  for (const auto& [package, repository] : recipe.repos) {
    add_preview_line(view, "build",
                     package + " from " + repository.location + " " + shell_join(repository.build));
  }
}

void add_preview_of_workload(View& view, const RunRecord& bundle, const Recipe& recipe) {
  const auto& work = recipe.workload;
  auto command = work.command;
  if (!work.module.empty()) command.insert(command.begin(), {"python", "-m", work.module});
  if (!work.script.empty()) command.insert(command.begin(), {"python", saved_script_name(bundle)});
  command.insert(command.end(), work.args.begin(), work.args.end());
  std::vector<std::string> files;
  for (const auto& [name, content] : bundle.files)
    files.push_back(name + " (" + format_size(content.size()) + ")");
  add_preview_line(view, "set up", shell_join(work.setup));
  add_preview_line(view, "reset", shell_join(work.reset));
  add_preview_line(view, "run", shell_join(command));
  add_preview_line(view, "in", work.cwd);
  add_preview_line(view, "files", join(files, ", "));
  add_preview_line(view, "inputs", join(work.inputs, ", "));
  add_preview_line(view, "variables", work.wrapped ? "all of yours" : join(recipe.pass_env, ", "));

  const auto script = bundle.files.find(saved_script_name(bundle));
  if (script == bundle.files.end()) return;
  auto lines = split_lines(printable(script->second));
  if (lines.size() > script_lines_shown)
    view.set("more", count_of(static_cast<long long>(lines.size() - script_lines_shown), "more line"));
  lines.resize(std::min(lines.size(), script_lines_shown));
  view.set("script", script->first).list("source", lines);
}

// The replay's cell for the side that its recipe includes at `index`.
const Cell* replayed_cell(const RunRecord& replay, size_t index) {
  const auto& points = replay.plan.recipe.include;
  if (index >= points.size()) return nullptr;
  const auto is_it = [&](const Cell& cell) {
    return std::all_of(points[index].begin(), points[index].end(), [&](const auto& setting) {
      return value_at(cell.point, setting.first) == setting.second;
    });
  };
  const auto cell = std::find_if(replay.summary.cells.begin(), replay.summary.cells.end(), is_it);
  return cell == replay.summary.cells.end() ? nullptr : &*cell;
}

View compared_side(const RunRecord& bundle, const Reproduction& side, const RunRecord& replay,
                   const Cell* cell) {
  View view;
  view.set("side", side.side)
      .set("label", PointLabels(bundle).label(side.cell->point))
      .set("then", hits_label(*side.cell));
  if (cell == nullptr || !says_something(*cell)) return view;
  view.set("now", hits_label(*cell));
  if (const Lock* lock = lock_of(replay.summary, cell); lock != nullptr && side.lock != nullptr) {
    std::vector<std::string> moves;
    for (const auto& move : lock_difference(*side.lock, *lock)) {
      moves.push_back(move.package + " " + move.to + " instead of " + move.from);
    }
    view.set("drift", in_words(moves, "and", 6));
  }
  return view;
}

}  // namespace

std::string replay_preview(const RunRecord& bundle, const Recipe& recipe, int trials) {
  View view;
  add_preview_of_install(view, recipe);
  add_preview_of_workload(view, bundle, recipe);
  const auto sides = reproductions_of(bundle);
  for (size_t i = 0; i < sides.size(); ++i)
    add_preview_line(view, sides[i].side + " side", describe(recipe.include[i]));
  view.set("title", finding_of(bundle).title)
      .set("trials", count_of(trials, "trial"))
      .flag("two_sides", sides.size() > 1)
      .list("obstacles", obstacles_of(bundle));
  return render_template("preview.txt", view, escape_plain);
}

ReplayResult comeback_of(const RunRecord& bundle, const RunRecord& replay) {
  const Cell* bad = replayed_cell(replay, 0);
  if (bad == nullptr || bad->hits == 0) return ReplayResult::none;
  auto comeback = ReplayResult::different;
  for (const auto& now : replay.summary.signatures) {
    const auto on_bad_side = [&](const Sighting& sighting) { return sighting.point == bad->point; };
    if (std::none_of(now.sightings.begin(), now.sightings.end(), on_bad_side)) continue;
    for (const auto& then : bundle.summary.signatures) {
      if (!counts_as_target(then)) continue;
      if (now.event.signature == then.event.signature) return ReplayResult::same;
      if (!now.event.family.empty() && now.event.family == then.event.family)
        comeback = ReplayResult::related;
    }
  }
  return comeback;
}

std::string replay_verdict(const RunRecord& bundle, const RunRecord& replay) {
  const auto shown = displayable_record(replay);
  const auto sides = reproductions_of(bundle);
  View view;
  for (size_t i = 0; i < sides.size(); ++i)
    view.add("sides", compared_side(bundle, sides[i], shown, replayed_cell(shown, i)));
  const Cell* bad = replayed_cell(shown, 0);
  const Cell* good = replayed_cell(shown, 1);
  const auto comeback = comeback_of(bundle, shown);
  const bool ran = bad != nullptr && says_something(*bad);
  view.flag("same", comeback == ReplayResult::same)
      .flag("related", comeback == ReplayResult::related)
      .flag("different", comeback == ReplayResult::different)
      .flag("reported", sides.front().cell->hits > 0)
      .flag("ran", ran)
      .set("bound", ran && bad->hits == 0 ? bound_label(bad->rate.high) : "")
      .flag("control_hit", good != nullptr && good->hits > 0);
  std::string text;
  for (const auto& line : render_prose("replayed.txt", view))
    text += wrap_words(escape_plain(line), 100, "  ") + "\n";
  return text;
}

}  // namespace crashbisect::report

#include "env/wheels/resolver.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "env/cache/layout.h"
#include "env/wheels/compile.h"

namespace crashbisect::env {
namespace {

std::string local_tag_of(const std::string& version) {
  const auto parsed = Version::parse(version);
  return parsed ? parsed->local() : "";
}

class WheelResolver {
 public:
  WheelResolver(const ResolveRequest& request, std::string python, const std::vector<Present>& present,
                Toolbox& toolbox, IndexReader& index)
      : request_(request),
        python_(std::move(python)),
        toolbox_(toolbox),
        index_(index),
        settings_(index_settings(request.spec.sources)),
        work_(toolbox.options().cache),
        problem_(pose_wheel_problem(request, present)) {}

  std::variant<Resolution, Unbuildable> resolve() {
    for (;;) {
      Compiled compiled = compile(problem_);
      if (pass_over_missing_dates(compiled.errors)) continue;
      if (!compiled.refused) return finish(std::move(compiled));
      const std::string refusal = uv_reason(compiled.errors);
      if (!postpone_for_pins(refusal) && !relax(problem_, refusal))
        return Unbuildable{without_hints(refusal)};
    }
  }

 private:
  Compiled compile(WheelProblem& problem) {
    return compile_wheels(problem, python_, request_.spec, toolbox_, work_.folder());
  }

  // The hints name options of uv, which our users can't give.
  static std::string without_hints(const std::string& refusal) {
    std::vector<std::string> lines = split_lines(refusal);
    std::erase_if(lines, [](const std::string& line) {
      return line.starts_with("No solution found") || (line.starts_with("hint:") && contains(line, "`--"));
    });
    return last_lines(join(lines, "\n"), 20);
  }

  // uv ignores files without an upload date, so packages that have such files are exempted from the cutoff.
  bool pass_over_missing_dates(const std::string& warnings) {
    static const RE2 undated(R"(warning: `?([\w.-]+?)-\d\S* is missing an upload date)");
    bool lifted = false;
    re2::StringPiece rest(warnings);
    for (std::string file; !problem_.as_of.empty() && RE2::FindAndConsume(&rest, undated, &file);) {
      const std::string package = normalize_name(file);
      PackageDemand& demand = problem_.demands[package];
      if (demand.cutoff == "") continue;
      const bool is_only_index =
          settings_.extra_indexes.empty() && !settings_.package_indexes.contains(package);
      problem_.notes.insert(fmt::format(
          "{} has no upload dates, so the day {} can't apply: {} taken at the newest release that fits.",
          is_only_index ? "This index" : "The index of " + package, problem_.as_of,
          is_only_index ? "whatever isn't pinned or locked is" : "it is"));
      if (is_only_index) problem_.as_of.clear();
      demand.cutoff = "";
      lifted = lacks_dates_ = true;
    }
    return lifted;
  }

  // A pin released after the cutoff may need newer dependencies. Only those get the pin's release day as
  // their cutoff.
  bool postpone_for_pins(const std::string& refusal) {
    static const RE2 filtered(R"(`([\w.-]+)` was filtered by `exclude-newer)");
    bool postponed = false;
    re2::StringPiece rest(refusal);
    for (std::string package; RE2::FindAndConsume(&rest, filtered, &package);) {
      PackageDemand& demand = problem_.demands[package];
      if (demand.cutoff || newest_pin_day() <= problem_.as_of) continue;
      demand.cutoff = newest_pin_day();
      problem_.notes.insert(
          fmt::format("Releases from after {} need a later {}, which is taken as on their own day.",
                      problem_.as_of, package));
      postponed = true;
    }
    return postponed;
  }

  std::string newest_pin_day() {
    std::string newest;
    for (const auto& [package, value] : request_.pins) {
      for (const auto& release : index_.releases(package, request_.spec)) {
        if (value == latest_value || same_version(release.version, value))
          newest = std::max(newest, release.date);
      }
    }
    return newest;
  }

  // Whether a pin itself changes from one local tag to the other, so that the packages tied to it must too.
  [[nodiscard]] bool pins_swap(const std::string& from, const std::string& to) const {
    return std::ranges::any_of(problem_.demands, [&](const auto& item) {
      const PackageDemand& demand = item.second;
      return !demand.pin.empty() && local_tag_of(demand.preferred) == from && local_tag_of(demand.pin) == to;
    });
  }

  // A package that was released from its hold keeps its local tag (+cuda11) if the new version has it. The
  // tag alone never changes.
  std::optional<Unbuildable> keep_local_tags(Compiled& compiled) {
    for (const auto& [entry, required_by] : std::vector(compiled.packages)) {
      const PackageDemand& demand = problem_.demands[entry.name];
      const auto before = Version::parse(demand.preferred);
      const auto now = Version::parse(entry.version);
      if (demand.is_fixed() || !before || !now || before->local() == now->local()) continue;
      if (pins_swap(before->local(), now->local())) continue;
      WheelProblem retagged = problem_;
      retagged.demands[entry.name].held =
          now->without_local().text() + (before->local().empty() ? "" : "+" + before->local());
      if (Compiled again = compile(retagged); !again.refused) {
        compiled = std::move(again);
        problem_ = std::move(retagged);
        is_retagged_ = true;
      } else if (before->without_local() == now->without_local()) {
        return Unbuildable{
            fmt::format("{0} {1} can't be had here, and {0} {2} is another build, not a stand-in for it",
                        entry.name, demand.preferred, entry.version)};
      }
    }
    return std::nullopt;
  }

  // Returns nothing if the lock lists the package as a conda entry.
  std::optional<LockEntry> entry_for(LockEntry entry) {
    const PackageDemand& demand = problem_.demands[entry.name];
    if (demand.commit) return demand.commit;
    const bool is_unmoved =
        demand.present && !demand.leads && same_version(entry.version, demand.present->distribution.version);
    if (demand.stays || is_unmoved) return demand.present->entry;
    if (entry.version.empty()) {
      throw UserError(
          fmt::format("{} can't come along: its URL isn't a wheel's, so it can't be locked. Name a "
                      "release or a wheel, or bisect its commits with --repo.",
                      entry.name));
    }
    if (demand.present && !demand.pin.empty() &&
        same_version(demand.pin, demand.present->distribution.version)) {
      problem_.notes.insert(
          fmt::format("Your {} {} isn't the index's wheel. That wheel is tried in its place, so that "
                      "all versions are built alike.",
                      entry.name, demand.pin));
    }
    for (const auto& locked : request_.spec.locked) {
      if (locked.kind != EntryKind::wheel || locked.name != entry.name) continue;
      if (same_version(locked.version, entry.version) && !locked.hashes.empty()) entry.hashes = locked.hashes;
    }
    if (!demand.is_fixed() && !demand.preferred.empty() && !same_version(demand.preferred, entry.version)) {
      problem_.notes.insert(fmt::format("{} can't stay at {} at every point; it moves where it must.",
                                        entry.name, demand.preferred));
    }
    if (!problem_.as_of.empty() && !demand.is_fixed() && demand.cutoff != "" &&
        index_.is_linked(entry.name, settings_)) {
      problem_.notes.insert(
          fmt::format("Find-links locations have no upload dates, so the day {} can't apply to them: what "
                      "they have is taken at the newest release that fits.",
                      problem_.as_of));
    }
    return entry;
  }

  [[nodiscard]] bool is_settled(const Compiled& compiled) const {
    const bool links_are_local =
        std::ranges::all_of(settings_.find_links, [](auto& url) { return local_path_of(url).has_value(); });
    if (links_are_local && settings_.no_index == true && settings_.package_indexes.empty()) return true;
    if (is_retagged_) return false;
    const bool day_is_past = !problem_.as_of.empty() && problem_.as_of < utc_now().substr(0, 10);
    return std::ranges::all_of(compiled.packages, [&](const Solved& solved) {
      const PackageDemand& demand = problem_.demands.at(solved.entry.name);
      return demand.is_fixed() || (day_is_past && links_are_local && !lacks_dates_ && demand.cutoff != "");
    });
  }

  std::variant<Resolution, Unbuildable> finish(Compiled compiled) {
    if (auto refusal = keep_local_tags(compiled)) return *refusal;
    Resolution resolution;
    for (const auto& [entry, required_by] : compiled.packages) {
      if (problem_.demands[entry.name].absent) {
        return Unbuildable{
            fmt::format("{} can't be absent: it is required by {}", entry.name, join(required_by, ", "))};
      }
      if (auto kept = entry_for(entry)) resolution.lock.entries.push_back(std::move(*kept));
    }
    for (const auto& [package, demand] : problem_.demands) {
      if (!demand.present) continue;
      if (demand.absent && (demand.present->distribution.inherited || !demand.present->entry)) {
        return Unbuildable{fmt::format(
            "{} can't be absent: it comes with {}", package,
            demand.present->entry ? "the interpreter's own site-packages" : "the conda packages")};
      }
      // The resolver never saw those whose versions it couldn't read.
      if (demand.required && demand.present->entry && !resolution.lock.find(package)) {
        resolution.lock.entries.push_back(*demand.present->entry);
      }
    }
    resolution.notes.assign(problem_.notes.begin(), problem_.notes.end());
    resolution.settled = is_settled(compiled);
    return resolution;
  }

  const ResolveRequest& request_;
  std::string python_;
  Toolbox& toolbox_;
  IndexReader& index_;
  IndexSettings settings_;
  CacheWork work_;
  WheelProblem problem_;
  bool lacks_dates_ = false;
  bool is_retagged_ = false;
};

}  // namespace

std::variant<Resolution, Unbuildable> resolve_wheels(const ResolveRequest& request, const std::string& python,
                                                     const std::vector<Present>& present, Toolbox& toolbox,
                                                     IndexReader& index) {
  return WheelResolver(request, python, present, toolbox, index).resolve();
}

}  // namespace crashbisect::env

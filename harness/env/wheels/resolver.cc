#include "env/wheels/resolver.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/url.h"
#include "env/cache/layout.h"
#include "env/index/listing.h"
#include "env/toolbox.h"
#include "env/wheels/metadata.h"
#include "env/wheels/problem.h"
#include "packaging/wheel_name.h"

namespace crashbisect::env {
namespace {

struct Solved {
  LockEntry entry{};  // without a version if it came from a URL that names none
  std::vector<std::string> required_by{};
};

struct Compiled {
  bool refused = false;
  std::vector<Solved> packages{};
  std::string errors{};  // warnings too
};

struct CompileInput {
  std::string requirements{};
  std::string constraints{};
  std::string overrides{};
  std::string preferences{};
  std::vector<std::string> arguments{};
};

void add_demand(CompileInput& input, const std::string& package, WheelProblem& problem,
                const fs::path& scratch) {
  const PackageDemand& demand = problem.demands.at(package);
  Requirement own{.name = package, .extras = demand.extras};
  // "===", because "==1.0" takes 1.0+cuda11 too.
  if (!demand.pin.empty()) own.specifiers = "===" + demand.pin;
  if (demand.stays) own.url = as_url(write_stub_wheel(as_resolver_sees(package, problem), scratch).string());
  if (demand.commit) {
    own.url = as_url(demand.commit->source);
    // A build between releases has whatever version its tree gives, which its dependents don't know.
    input.overrides += own.text() + "\n";
  }
  const bool has_odd_version =
      demand.present && !demand.leads && !Version::parse(demand.present->distribution.version);
  if ((demand.required && !has_odd_version) || (!demand.written.empty() && !demand.extras.empty())) {
    input.requirements += own.text() + "\n";
  }
  for (const auto& requirement : demand.written) input.requirements += requirement.text() + "\n";
  if (!demand.held.empty()) input.constraints += package + "===" + demand.held + "\n";
  if (!demand.is_fixed() && !demand.preferred.empty())
    input.preferences += package + "==" + demand.preferred + "\n";
  if (demand.builds) input.arguments.insert(input.arguments.end(), {"--no-binary", package});

  const auto cutoff = demand.held.empty() ? demand.cutoff : "";
  if (!problem.as_of.empty() && cutoff) {
    input.arguments.push_back(fmt::format("--exclude-newer-package={}={}", package,
                                          cutoff->empty() ? "false" : *cutoff + "T23:59:59.999Z"));
  }
}

// Only a project file can tie a package to an index. Returns its text; credentials go into `settings`.
std::string project_with_indexes(const WheelProblem& problem, IndexSettings& settings) {
  std::string dependencies, tables;
  int count = 0;
  for (const auto& [package, index] : settings.package_indexes) {
    const auto found = problem.demands.find(package);
    if (found == problem.demands.end()) continue;
    const PackageDemand& demand = found->second;
    if (demand.absent || demand.stays || demand.commit || (!demand.required && demand.written.empty()))
      continue;
    if (settings.no_index == true) {
      settings.find_links.push_back(project_page(index, package));
      continue;
    }
    const SplitUrl url = split_credentials(index);
    settings.network[fmt::format("UV_INDEX_OWN{}_USERNAME", ++count)] = url.user;
    settings.network[fmt::format("UV_INDEX_OWN{}_PASSWORD", count)] = url.password;
    dependencies += fmt::format("'{}', ", package);
    tables += fmt::format(
        "[tool.uv.sources.{0}]\nindex = 'own{1}'\n[[tool.uv.index]]\nname = 'own{1}'\nurl = '{2}'\n"
        "explicit = true\n",
        package, count, replace_all(replace_all(url.bare, "'", "%27"), "\n", "%0A"));
  }
  if (count == 0) return "";
  return fmt::format("[project]\nname = 'the-recipe'\nversion = '0'\ndependencies = [{}]\n{}", dependencies,
                     tables);
}

// Reads what `uv pip compile` prints.
std::vector<Solved> parse_compiled(std::string_view output) {
  std::vector<Solved> packages;
  for (const auto& line : split_lines(output)) {
    const auto words = words_of(line.ends_with('\\') ? line.substr(0, line.size() - 1) : line);
    if (words.empty() || line[0] == '#') continue;
    if (line[0] != ' ') {
      const auto parts = split_requirement(join(words, " "));
      if (!parts) continue;
      const auto wheel =
          parse_wheel_name(percent_decoded(fs::path(split(parts->url, '#')[0]).filename().string()));
      packages.push_back(
          {.entry = {.name = parts->name, .version = wheel ? wheel->version : parts->exact_version()}});
    } else if (packages.empty()) {
      continue;
    } else if (words[0].starts_with("--hash=")) {
      packages.back().entry.hashes.push_back(words[0].substr(7));
    } else if (words.size() == (words.size() > 1 && words[1] == "via" ? 3U : 2U)) {
      packages.back().required_by.push_back(words.back());
    }
  }
  return packages;
}

// Runs `uv pip compile` once, with its files in `scratch`. Throws Error if the resolver couldn't give a
// verdict.
Compiled compile_wheels(WheelProblem& problem, const std::string& python, const EnvironmentSpec& spec,
                        Toolbox& toolbox, const fs::path& scratch) {
  CompileInput input{
      .arguments = {"pip", "compile", "-", "--python", python, "--generate-hashes", "--no-header"}};
  for (const auto& [package, demand] : problem.demands) add_demand(input, package, problem, scratch);
  if (input.requirements.empty()) return {};

  auto& arguments = input.arguments;
  const auto add_file = [&](const std::string& option, const std::string& name, const std::string& content) {
    if (content.empty()) return;
    write_file(scratch / name, content);
    arguments.push_back(option + name);
  };
  IndexSettings settings = index_settings(spec.sources);
  add_file("", "pyproject.toml", project_with_indexes(problem, settings));
  add_file("--constraints=", "held.txt", input.constraints);
  add_file("--overrides=", "commits.txt", input.overrides);
  add_file("--output-file=", "preferred.txt", input.preferences);
  if (!may_build(":all:", spec)) arguments.emplace_back("--only-binary=:all:");
  if (problem.pre_releases) arguments.emplace_back("--prerelease=allow");
  if (!problem.as_of.empty()) arguments.push_back("--exclude-newer=" + problem.as_of + "T23:59:59.999Z");

  ToolCall call = toolbox.uv_call_with(arguments, settings);
  // uv splits the values of some options at spaces, so the files are named from inside their folder.
  call.cwd = scratch;
  call.input = input.requirements;
  const ToolResult result = run_uv(call, "can't resolve the packages");
  return {.refused = !result.ok(), .packages = parse_compiled(result.output), .errors = result.errors};
}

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
      if (!postpone_for_pins(refusal) && !allow_pre_releases(refusal) && !relax(problem_, refusal))
        return Unbuildable{without_hints(refusal) + what_is_missing(refusal)};
    }
  }

 private:
  Compiled compile(WheelProblem& problem) {
    return compile_wheels(problem, python_, request_.spec, toolbox_, work_.folder());
  }

  std::string what_is_missing(const std::string& refusal) {
    static const RE2 unknown(R"(([\w.-]+) was not found in the)");
    static const RE2 unbuilt(R"(([\w.-]+)(?:[=<>]\S*)? (?:has|have) no (?:usable )?wheels)");
    std::string package;
    if (RE2::PartialMatch(refusal, unknown, &package))
      return fmt::format(" Looked in {}.", join(index_.places_searched(package, settings_), ", "));
    if (!RE2::PartialMatch(refusal, unbuilt, &package) || may_build(package, request_.spec)) return "";
    return fmt::format(" Only the wheel is missing: try another --python, or --build-from-source {}.",
                       package);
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

  // A nightly may need the nightlies of its companions.
  bool allow_pre_releases(const std::string& refusal) {
    const bool pins_one = std::ranges::any_of(request_.pins, [](const auto& pin) {
      const auto version = Version::parse(pin.second);
      return version && version->is_prerelease();
    });
    return pins_one && contains(refusal, "--prerelease=allow") && !std::exchange(problem_.pre_releases, true);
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

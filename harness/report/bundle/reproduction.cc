#include "report/bundle/reproduction.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "base/text.h"
#include "base/units.h"
#include "model/placeholders.h"
#include "report/privacy/shareable.h"
#include "report/view/escape.h"
#include "report/view/labels.h"
#include "report/view/sides.h"
#include "report/view/view.h"

namespace crashbisect::report {
namespace {

Point amplified_point(const Cell& cell) {
  auto point = cell.point;
  const auto& setting = cell.conditions.amplifier;
  if (const size_t equals = setting.find('='); equals != std::string::npos) {
    point[AxisId(setting.substr(0, equals))] = setting.substr(equals + 1);
  }
  return point;
}

Reproduction reproduction_of(const RunRecord& record, const std::string& name, const Cell& cell) {
  const auto& work = record.plan.recipe.workload;
  Reproduction side;
  side.side = name;
  side.cell = &cell;
  side.lock = lock_of(record.summary, &cell);
  side.point = amplified_point(cell);
  std::map<std::string, std::string> values{{"trial_dir", std::string(trial_dir_slot)},
                                            {"port", std::string(port_slot)}};
  for (const auto& [axis, value] : side.point) {
    if (axis.kind() == AxisKind::param) values[axis.subject()] = value;
  }
  for (const auto& [axis, value] : side.point) {
    if (axis.kind() == AxisKind::limit) side.limits[axis.subject()] = value;
    if (axis.kind() != AxisKind::env || has_secret(value)) continue;
    if (value == unset_value) {
      side.unset.push_back(axis.subject());
    } else {
      side.variables[axis.subject()] = expand_placeholders(value, values);
    }
  }
  const std::string python = side.lock == nullptr ? "python3" : "python";
  if (!work.module.empty()) side.command = {python, "-m", work.module};
  if (!work.script.empty() || !work.code.empty()) side.command = {python, saved_script_name(record)};
  for (const auto* words : {&work.command, &work.args}) {
    for (const auto& word : *words) side.command.push_back(expand_placeholders(word, values));
  }
  side.setup = work.setup;
  side.reset = work.reset;
  return side;
}

std::string shell_word(const std::string& word) {
  std::vector<std::pair<std::string_view, std::string>> slots{{trial_dir_slot, "\"$dir\""},
                                                              {port_slot, "\"$port\""}};
  if (word.starts_with('/') || word.starts_with("~/")) slots.emplace_back(user_stand_in, "\"$(id -un)\"");
  for (const auto& [slot, value] : slots) {
    const size_t at = word.find(slot);
    if (at == std::string::npos) continue;
    const auto after = word.substr(at + slot.size());
    return (at == 0 ? "" : shell_word(word.substr(0, at))) + value + (after.empty() ? "" : shell_word(after));
  }
  return word.starts_with("~/") ? "\"$HOME\"" + shell_quote(word.substr(1)) : shell_quote(word);
}

// What goes before the command to give it the side's variables, limits and timeout.
std::vector<std::string> command_wrappers(const Reproduction& side, double timeout) {
  std::vector<std::string> words{"env"};
  for (const auto& name : side.unset) words.insert(words.end(), {"-u", name});
  words.emplace_back("PYTHONFAULTHANDLER=1");
  for (const auto& [name, value] : side.variables) words.push_back(name + "=" + value);
  if (!side.limits.empty()) words.emplace_back("prlimit");
  for (const auto& [name, value] : side.limits) {
    const auto size = parse_size(value);
    words.push_back("--" + name + "=" + (size ? std::to_string(*size) : value));
  }
  if (timeout > 0) words.insert(words.end(), {"timeout", fmt::format("{:g}", timeout)});
  return words;
}

std::string commit_requirement(const LockEntry& entry, const Recipe& recipe) {
  const auto repository = recipe.repos.find(entry.name);
  if (repository == recipe.repos.end()) return {};
  const auto& url = repository->second.location;
  return contains(url, "://") && !has_secret(url) ? entry.name + " @ git+" + url + "@" + entry.build : "";
}

}  // namespace

std::vector<Reproduction> reproductions_of(const RunRecord& record) {
  const auto sides = sides_of(record);
  std::vector<Reproduction> result;
  if (sides.bad != nullptr) result.push_back(reproduction_of(record, "bad", *sides.bad));
  if (sides.good != nullptr) result.push_back(reproduction_of(record, "good", *sides.good));
  return result;
}

std::string saved_script_name(const RunRecord& record) {
  const auto& work = record.plan.recipe.workload;
  if (!work.script.empty()) return std::filesystem::path(work.script).filename();
  if (!work.code.empty()) return "workload.py";
  const auto packed = [&](const std::string& word) {
    return word.ends_with(".py") && record.files.contains(word);
  };
  const auto word = std::find_if(work.command.begin(), work.command.end(), packed);
  return word == work.command.end() ? "" : *word;
}

int trials_to_reproduce(const Cell* bad) {
  if (bad == nullptr || bad->hits == 0) return 20;
  // A hit with 99% certainty even at half the rate that was seen, since another machine moves a race.
  const double rate = 0.5 * bad->hits / std::max(bad->trials, bad->hits);
  return static_cast<int>(std::clamp(std::ceil(std::log(0.01) / std::log1p(-rate)), 10.0, 1000.0));
}

std::string minor_python(const std::string& version) {
  const auto parts = split(version, '.');
  return parts.size() < 3 ? version : parts[0] + "." + parts[1];
}

std::vector<std::string> pip_requirements(const Lock& lock, const Recipe& recipe) {
  std::vector<std::string> result;
  for (const auto& entry : lock.entries) {
    if (entry.kind == EntryKind::wheel) result.push_back(entry.name + "==" + entry.version);
    if (entry.kind == EntryKind::commit) result.push_back(commit_requirement(entry, recipe));
  }
  std::erase(result, "");
  return result;
}

std::vector<std::string> conda_specs(const Lock& lock) {
  std::vector<std::string> result;
  for (const auto& entry : lock.entries) {
    if (entry.kind != EntryKind::conda) continue;
    result.push_back(entry.name + "=" + entry.version + (entry.build.empty() ? "" : "=" + entry.build));
  }
  return result;
}

std::vector<std::string> source_options(const Sources& sources) {
  std::vector<std::string> options;
  const auto add = [&](const char* option, const std::string& place) {
    if (!place.empty() && !has_secret(place)) options.insert(options.end(), {option, place});
  };
  if (sources.no_index) options.emplace_back("--no-index");
  add("--index-url", sources.index);
  for (const auto& index : sources.extra_indexes) add("--extra-index-url", index);
  for (const auto& [package, index] : sources.package_indexes) add("--extra-index-url", index);
  for (const auto& place : sources.find_links) add("--find-links", place);
  return options;
}

std::vector<std::string> channel_options(const Lock& lock) {
  std::vector<std::string> options;
  for (const auto& entry : lock.entries) {
    const auto channel = entry.source.empty() ? "conda-forge" : entry.source;
    if (entry.kind == EntryKind::conda &&
        std::find(options.begin(), options.end(), channel) == options.end()) {
      options.insert(options.end(), {"-c", channel});
    }
  }
  return options;
}

std::string shell_words(std::vector<std::string> words) {
  for (auto& word : words) word = shell_word(word);
  return join(words, " ");
}

std::string reproduction_commands(const RunRecord& record, const Reproduction& side) {
  const auto& recipe = record.plan.recipe;
  const auto trial =
      shell_words(command_wrappers(side, recipe.workload.timeout)) + " " + shell_words(side.command);
  View view;
  view.set("side", side.side)
      .set("label", on_one_line(PointLabels(record).label(side.cell->point)))
      .number("trials", trials_to_reproduce(sides_of(record).bad))
      .set("setup", shell_words(side.setup))
      .set("reset", shell_words(side.reset))
      .set("trial", trial)
      .flag("dir", contains(trial, "\"$dir\""))
      .flag("port", contains(trial, "\"$port\""));
  if (side.lock != nullptr) {
    auto install = pip_requirements(*side.lock, recipe);
    const auto options = source_options(recipe.environment.sources);
    if (!install.empty()) install.insert(install.begin(), options.begin(), options.end());
    view.flag("built", true)
        .set("python", shell_quote(minor_python(side.lock->python)))
        .set("install", shell_words(install))
        .set("channels", shell_words(channel_options(*side.lock)))
        .set("conda", shell_words(conda_specs(*side.lock)));
  }
  return render_template("commands.sh.in", view, escape_plain);
}

std::vector<std::string> obstacles_of(const RunRecord& record) {
  const auto& recipe = record.plan.recipe;
  const auto& work = recipe.workload;
  const auto& sources = recipe.environment.sources;
  std::map<std::string, std::set<std::string>> lacking;
  lacking["inputs"].insert(work.inputs.begin(), work.inputs.end());
  lacking["variables"].insert(recipe.pass_env.begin(), recipe.pass_env.end());
  for (const auto& place : sources.find_links) {
    if (!contains(place, "://")) lacking["folders"].insert(place);
  }
  View view;
  for (const auto& side : reproductions_of(record)) {
    for (const auto& [axis, value] : side.point) {
      const auto kind = axis.kind();
      if (kind == AxisKind::env && has_secret(value)) lacking["variables"].insert(axis.subject());
      if (kind == AxisKind::user || kind == AxisKind::gpus)
        lacking["settings"].insert(setting_label(axis, value));
    }
    if (has_secret(join(side.command, " "))) view.flag("secret_argument", true);
    if (side.lock == nullptr) view.flag("unlocked", true);
    for (const auto& entry : side.lock == nullptr ? std::vector<LockEntry>{} : side.lock->entries) {
      const bool private_commit =
          entry.kind == EntryKind::commit && commit_requirement(entry, recipe).empty();
      if (entry.kind == EntryKind::local || private_commit) lacking["locals"].insert(entry.name);
    }
  }
  for (const auto& [name, items] : lacking) {
    std::vector<std::string> literals;
    for (const auto& item : items) literals.push_back(as_literal(item));
    view.set(name, in_words(literals, "and", 8));
  }
  auto places = sources.index + join(sources.extra_indexes, " ") + join(sources.find_links, " ");
  for (const auto& [package, index] : sources.package_indexes) places += index;
  view.flag("wrapped", work.wrapped)
      .set("script", saved_script_name(record))
      .set("cwd", work.cwd)
      .flag("private_index", has_secret(places))
      .set("gpus", recipe.required_gpus > 0 ? count_of(recipe.required_gpus, "GPU") : "");
  return render_prose("obstacles.txt", view);
}

}  // namespace crashbisect::report

#include "report/view/reduction.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <vector>

#include "base/files.h"
#include "base/secrets.h"
#include "base/text.h"
#include "model/launch.h"
#include "report/bundle/reproduction.h"
#include "report/view/escape.h"
#include "report/view/labels.h"
#include "report/view/sections.h"

namespace crashbisect::report {
namespace {

std::string reduced_command(const RunRecord& record, const Reduction& reduction) {
  std::vector<std::string> words = reduction.launcher;
  if (reduction.script.empty()) return shell_words(words);
  std::map<std::string, std::string> parameters;
  for (const auto& [axis, value] : record.plan.bad) {
    if (axis.kind() == AxisKind::param) parameters[axis.subject()] = value;
  }
  const std::string name = fs::path(reduction.file).filename();
  words.push_back(name);
  for (const std::string& word : reduction.arguments) words.push_back(expand_placeholders(word, parameters));
  const std::string path = "PYTHONPATH=" + shell_quote(modules_folder({.file = name})) + " ";
  return (reduction.modules.empty() ? "" : path) + shell_words(words);
}

std::string reduction_counts(const Reduction& reduction) {
  std::string text =
      fmt::format("It crashed in the same way in {} of {}{}", reduction.hits,
                  count_of(reduction.trials, "run"), reduction.amplified ? " with the crash amplified" : "");
  if (reduction.good_trials == 0) return text + ".";
  text += fmt::format(" at the bad point, and crashed in {} of {} at the good point", reduction.good_crashes,
                      reduction.good_trials);
  const int failed = reduction.good_trials - reduction.good_passes - reduction.good_crashes;
  if (failed > 0) text += fmt::format(", where {} failed in another way and so say nothing", failed);
  if (reduction.good_crashes == 0) return text + ".";
  return text +
         ". The original didn't crash there, so this is another bug, and it doesn't replace the original.";
}

std::string dropped_things(const Reduction& reduction) {
  std::vector<std::string> names;
  for (const auto* list :
       {&reduction.dropped_packages, &reduction.dropped_files, &reduction.dropped_variables}) {
    for (const std::string& name : *list) names.push_back(as_literal(name));
  }
  constexpr size_t most_named = 12;
  return names.empty() ? "" : "It crashes without " + in_words(names, "and", most_named) + ".";
}

// For the script, its modules and `command`. Empty if nothing was masked in them.
std::string secrets_to_put_back(const Reduction& reduction, const std::string& command,
                                std::string (*styled)(std::string_view)) {
  std::string all = reduction.script + command;
  for (const auto& [name, text] : reduction.modules) all += text;
  std::vector<std::string> marks;
  for (const std::string& name : masked_names(all)) marks.push_back(styled("[secret:" + name + "]"));
  if (marks.empty()) return "";
  return fmt::format(
      "Secrets were taken out of this reproducer. Before you run it, replace {} with the real {}.",
      in_words(marks, "and", marks.size()), marks.size() == 1 ? "value" : "values");
}

void drop_from_environment(RunRecord& record, const Reduction& reduction) {
  const std::set<std::string> packages(reduction.dropped_packages.begin(), reduction.dropped_packages.end());
  for (auto& [key, lock] : record.summary.locks)
    std::erase_if(lock.entries, [&](const LockEntry& entry) { return packages.contains(entry.name); });
}

}  // namespace

std::string script_to_save(const Reduction& reduction) {
  const std::string advice =
      secrets_to_put_back(reduction, "", [](std::string_view mark) { return std::string(mark); });
  // At the end, the comment moves no line that a stack names.
  return advice.empty() ? reduction.script : reduction.script + "\n# " + advice + "\n";
}

RunRecord with_reduced_script(RunRecord record) {
  const std::optional<Reduction> reduction = record.summary.findings.reduction;
  const std::string name = "reduced.py";
  if (!reduction || !reduction->holds() ||
      (record.files.contains(name) && record.files[name] == script_to_save(*reduction)))
    return record;
  Workload& work = record.plan.recipe.workload;
  if (reduction->script.empty()) {
    work.command = reduction->launcher;
    work.module.clear();
    work.args.clear();
    return record;
  }

  std::set<std::string> replaced(reduction->dropped_modules.begin(), reduction->dropped_modules.end());
  replaced.insert(reduction->dropped_files.begin(), reduction->dropped_files.end());
  replaced.insert({script_name(work), name});
  replaced.insert(work.command.begin(), work.command.end());
  for (const auto& [module, text] : reduction->modules) replaced.insert(module);
  for (const std::string& old : replaced) {
    if (auto file = record.files.extract(old)) record.files["original/" + old] = std::move(file.mapped());
    work.files.erase(old);
  }
  record.files.insert(reduction->modules.begin(), reduction->modules.end());
  record.files[name] = script_to_save(*reduction);

  work.code.clear();
  work.module.clear();
  work.args = reduction->arguments;
  work.script = work.command.empty() ? name : "";
  if (!work.command.empty()) {
    work.command = reduction->launcher;
    work.command.push_back(name);
  }
  drop_from_environment(record, *reduction);
  return record;
}

Section reduction_section(const RunRecord& record) {
  const std::optional<Reduction>& reduction = record.summary.findings.reduction;
  if (!reduction || !reduction->failure.empty()) return {};
  const bool of_tests = reduction->script.empty();
  const std::string state =
      reduction->finished ? "" : " This is the best so far: the reduction was stopped before its end.";
  const std::string result =
      fmt::format("Reduced from {} to {}, in {}.{}", count_of(reduction->from, of_tests ? "test" : "line"),
                  reduction->to, as_literal(reduction->file), state);
  // The file has all of a long one.
  constexpr int most_lines = 60;
  Section section{"A small reproducer", {{result, reduction->to <= most_lines ? reduction->script : ""}}};
  for (const auto& [name, text] : reduction->modules) {
    section.paragraphs.push_back(
        {fmt::format("It still imports {}, in {}.", as_literal(name), as_literal(modules_folder(*reduction))),
         reduction->to <= most_lines ? text : ""});
  }
  section.paragraphs.push_back({reduction_counts(*reduction)});
  if (const std::string dropped = dropped_things(*reduction); !dropped.empty())
    section.paragraphs.push_back({dropped});
  const std::string command = reduced_command(record, *reduction);
  if (const std::string advice = secrets_to_put_back(*reduction, command, as_literal); !advice.empty())
    section.paragraphs.push_back({advice});
  section.paragraphs.push_back({"To run it:", command});
  return section;
}

void add_reduction_json(nlohmann::ordered_json& result, const RunRecord& record) {
  const std::optional<Reduction>& reduction = record.summary.findings.reduction;
  if (!reduction || !reduction->failure.empty()) return;
  nlohmann::ordered_json good;
  if (reduction->good_trials > 0)
    good = {{"hits", reduction->good_crashes},
            {"passes", reduction->good_passes},
            {"trials", reduction->good_trials}};
  result["reduction"] = {{"file", reduction->file},
                         {"from", reduction->from},
                         {"to", reduction->to},
                         {"tests", reduction->tests},
                         {"hits", reduction->hits},
                         {"trials", reduction->trials},
                         {"good", good},
                         {"finished", reduction->finished},
                         {"amplified", reduction->amplified},
                         {"command", reduced_command(record, *reduction)},
                         {"script", reduction->script},
                         {"modules", reduction->modules},
                         {"dropped",
                          {{"packages", reduction->dropped_packages},
                           {"files", reduction->dropped_files},
                           {"variables", reduction->dropped_variables}}}};
}

}  // namespace crashbisect::report

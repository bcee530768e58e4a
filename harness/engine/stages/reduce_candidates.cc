#include "engine/stages/reduce_candidates.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/files.h"
#include "base/text.h"

namespace crashbisect::engine {
namespace {

constexpr const char* singly_key = "-";

using TestSet = std::vector<size_t>;  // sorted

template <typename Items, typename Item>
bool has_item(const Items& items, const Item& item) {
  return std::ranges::find(items, item) != items.end();
}

int count_lines(const JobVersion& job) {
  std::ptrdiff_t lines = 0;
  for (const auto& [name, text] : job.files) lines += std::ssize(split_lines(text));
  return static_cast<int>(lines);
}

// A set of tests is a stretch of those that were left, so its two ends name it.
std::string deletion_key(const TestSet& gone) { return fmt::format("-{} {}", gone.front(), gone.back()); }

TestSet tests_named_by(const std::string& key, const TestSet& left) {
  const std::vector<std::string> ends = split(key.substr(1), ' ');
  if (ends.size() != 2) return {};
  return {std::ranges::lower_bound(left, std::stoul(ends[0])),
          std::ranges::upper_bound(left, std::stoul(ends[1]))};
}

// Halves the smallest stretch that is known to hold a needed test. With none, it tries the longest stretch
// between the needed ones.
TestSet next_tests_to_delete(const TestSet& left, const std::vector<TestSet>& failed, bool singly) {
  std::set<size_t> needed;
  for (const TestSet& set : failed) {
    if (set.size() == 1) needed.insert(set.front());
  }
  const auto is_needed = [&](size_t test) { return needed.contains(test); };
  const TestSet* suspects = nullptr;
  for (const TestSet& set : failed) {
    const bool is_open = !set.empty() && needed.lower_bound(set.front()) == needed.upper_bound(set.back());
    if (is_open && (suspects == nullptr || set.size() < suspects->size())) suspects = &set;
  }
  if (suspects != nullptr && !singly) return {suspects->begin() + std::ssize(*suspects) / 2, suspects->end()};
  TestSet longest;
  for (auto first = left.begin(); (first = std::find_if_not(first, left.end(), is_needed)) != left.end();) {
    const auto last = singly ? first + 1 : std::find_if(first, left.end(), is_needed);
    if (last - first >= std::ssize(longest)) longest.assign(first, last);
    first = last;
  }
  return longest;
}

std::string file_of_test(const std::string& test) { return test.substr(0, test.find("::")); }

}  // namespace

void retry_deletions_singly(std::vector<std::string>& rejected) {
  std::erase_if(rejected, [](const std::string& key) { return key.starts_with('-'); });
  rejected.emplace_back(singly_key);
}

std::optional<std::vector<std::string>> CandidateSource::ask(const std::string& script,
                                                             std::vector<std::string> input) {
  const LookupResult* result = conclusion_.look_up(
      history_, {LookupKind::script, "engine/embedded/" + script, std::move(input), plan_.bad});
  if (result == nullptr) return std::nullopt;
  std::vector<std::string> fields = split(result->output, '\0');
  fields.pop_back();
  return fields;
}

bool CandidateSource::load() {
  std::vector<std::string> input{settings_.script, settings_.folder};
  for (const auto& [name, text] : settings_.files) input.insert(input.end(), {name, text});
  const auto fields =
      reduces_tests() ? ask("collect_tests.py", settings_.launcher) : ask("find_sources.py", input);
  if (!fields) return false;
  if (fields->size() == 1) {
    failure_ = fields->front();
  } else if (reduces_tests()) {
    const auto gap = std::find(fields->rbegin(), fields->rend(), "").base();
    pytest_.assign(fields->begin(), gap - 1);
    tests_.assign(gap, fields->end());
    tests_in_file_.resize(tests_.size());
    std::map<std::string, size_t> first_tests;
    for (size_t place = 0; place < tests_.size(); ++place) {
      original_.tests.push_back(place);
      file_of_.push_back(first_tests.try_emplace(file_of_test(tests_[place]), place).first->second);
      ++tests_in_file_[file_of_.back()];
    }
  } else {
    for (size_t i = 0; i + 1 < fields->size(); i += 2) {
      original_.files.emplace_back((*fields)[i], (*fields)[i + 1]);
      if (fs::path(settings_.folder) / (*fields)[i] == settings_.output)
        failure_ = fmt::format("-o names {}, which is part of the job; name a new file", settings_.output);
    }
  }
  return failure_.empty();
}

std::vector<std::string> CandidateSource::keys_of_stack(const Event& crash) const {
  std::vector<std::string> keys;
  for (const PythonFrame& frame : crash.python_frames) {
    const auto is_in = [&](const std::string& name) { return ("/" + frame.file).ends_with("/" + name); };
    for (const auto& [name, text] : original_.files) {
      const std::vector<std::string> lines = is_in(name) ? split_lines(text) : std::vector<std::string>{};
      if (frame.line > 0 && frame.line <= std::ssize(lines))
        keys.push_back(fmt::format("-@{}", trim(lines[frame.line - 1])));
    }
    if (!frame.function.starts_with("test")) continue;
    TestSet cases;
    for (size_t place = 0; place < tests_.size(); ++place) {
      const std::string& test = tests_[place];
      if (test.substr(0, test.find('[')).ends_with("::" + frame.function) && is_in(file_of_test(test)))
        cases.push_back(place);
    }
    if (!cases.empty()) keys.push_back(deletion_key(cases));
  }
  return keys;
}

// Enough to fill the slots. Each costs the time to check it, and those after an accepted one are wasted.
size_t CandidateSource::page_size() const { return std::clamp(plan_.settings.jobs, 4, 16); }

std::vector<Candidate> CandidateSource::fewer_tests(const JobVersion& job,
                                                    const std::vector<std::string>& rejected) const {
  // With no test named, pytest would run them all.
  std::vector<TestSet> failed{job.tests};
  for (const std::string& key : rejected) failed.push_back(tests_named_by(key, job.tests));
  std::vector<Candidate> page;
  while (page.size() < page_size()) {
    const TestSet gone = next_tests_to_delete(job.tests, failed, has_item(rejected, singly_key));
    if (gone.empty()) break;
    page.push_back({deletion_key(gone)});
    std::ranges::set_difference(job.tests, gone, std::back_inserter(page.back().job.tests));
    failed.push_back(gone);
  }
  return page;
}

std::optional<std::vector<Candidate>> CandidateSource::smaller_scripts(
    const JobVersion& job, const std::vector<std::string>& rejected) {
  std::vector<std::string> input{std::to_string(page_size()), join(rejected, "\n")};
  for (const auto& [name, text] : job.files) input.insert(input.end(), {name, text});
  const auto fields = ask("smaller_scripts.py", std::move(input));
  if (!fields) return std::nullopt;
  std::vector<Candidate> page;
  for (size_t at = 0; at < fields->size();) {
    page.push_back({fields->at(at)});
    const size_t end = at + 2 + 2 * std::stoul(fields->at(at + 1));
    for (at += 2; at < end; at += 2) page.back().job.files.emplace_back(fields->at(at), fields->at(at + 1));
  }
  return page;
}

std::optional<std::vector<Candidate>> CandidateSource::fewer_surroundings(const JobVersion& job) {
  std::vector<Candidate> page;
  const auto add = [&](const std::string& key) -> JobVersion& {
    page.push_back({"~" + key, job});
    return page.back().job;
  };
  std::vector<std::string> texts;
  for (const auto& [name, text] : job.files) texts.push_back(text);
  // A marked statement may get its mock or its scratch folder from an argument or a variable.
  const bool has_marks = contains(join(texts, ""), "crashbisect:");
  if (job.has_arguments && !settings_.arguments.empty() && !has_marks) add("arguments").has_arguments = false;
  for (const auto& [axis, value] : plan_.bad) {
    const bool tells_the_sides_apart = plan_.good.contains(axis) && plan_.good.at(axis) != value;
    if (axis.kind() == AxisKind::env && value != unset_value && !tells_the_sides_apart && !has_marks &&
        !has_item(job.dropped_variables, axis.subject()))
      add(axis.name()).dropped_variables.push_back(axis.subject());
  }
  // A trial can empty a file but not remove it, so one that is still mentioned has to stay.
  const std::string mentions = join(texts, "") + (job.has_arguments ? join(settings_.arguments, " ") : "");
  std::vector<std::string> files;
  std::ranges::copy_if(settings_.data_files, std::back_inserter(files), [&](const fs::path& name) {
    return !contains(mentions, name.begin()->stem().string()) &&
           std::ranges::count(original_.files, name.string(), [](const auto& file) { return file.first; }) ==
               0;
  });
  if (job.dropped_files.empty() && !files.empty()) add("files").dropped_files = files;

  const auto lock = history_.locks.find(environment_axes(plan_.bad));
  if (lock == history_.locks.end() || !job.dropped_packages.empty()) return page;
  auto unused = ask("script_packages.py", texts);
  if (!unused) return std::nullopt;
  std::erase_if(*unused, [&](const std::string& name) {
    const LockEntry* entry = lock->second.find(name);
    return entry == nullptr || entry->kind != EntryKind::wheel || plan_.bad.contains(AxisId(name)) ||
           plan_.recipe.follow.contains(name);
  });
  if (!unused->empty()) add("packages").dropped_packages = *unused;
  return page;
}

std::optional<std::vector<Candidate>> CandidateSource::candidates(const JobVersion& job, ReducePass pass,
                                                                  const std::vector<std::string>& rejected) {
  if (pass != ReducePass::surroundings)
    return reduces_tests() ? fewer_tests(job, rejected) : smaller_scripts(job, rejected);
  auto page = reduces_tests() ? std::vector<Candidate>{} : fewer_surroundings(job);
  if (page)
    std::erase_if(*page, [&](const Candidate& candidate) { return has_item(rejected, candidate.key); });
  return page;
}

std::vector<std::string> CandidateSource::pytest_command(const std::vector<size_t>& tests) const {
  // A long list names a file in place of all its tests, since a command line is limited.
  constexpr size_t most_named = 200;
  std::vector<int> missing = tests_in_file_;
  for (const size_t place : tests) --missing[file_of_[place]];
  std::vector<std::string> command = pytest_;
  for (const size_t place : tests) {
    if (tests.size() <= most_named || missing[file_of_[place]] > 0) {
      command.push_back(tests_[place]);
    } else if (place == file_of_[place]) {
      command.push_back(file_of_test(tests_[place]));
    }
  }
  return command;
}

TrialSpec CandidateSource::spec_for(const JobVersion& job, Point point, const Conditions& conditions) const {
  for (const std::string& name : job.dropped_packages) point[AxisId(name)] = absent_value;
  for (const std::string& name : job.dropped_variables) point[AxisId("env." + name)] = unset_value;
  if (reduces_tests()) return {point, conditions, {.command = pytest_command(job.tests)}};
  WorkloadEdit edit{.command = settings_.launcher};
  edit.command.insert(edit.command.end(), settings_.program.begin(), settings_.program.end());
  if (job.has_arguments)
    edit.command.insert(edit.command.end(), settings_.arguments.begin(), settings_.arguments.end());
  for (const auto& [name, text] : original_.files) edit.files[name] = "";
  for (const std::string& name : job.dropped_files) edit.files[name] = "";
  for (const auto& [name, text] : job.files) edit.files[name] = text;
  return {point, conditions, edit};
}

Reduction CandidateSource::describe(const JobVersion& job) const {
  Reduction result{.file = settings_.typed_output,
                   .dropped_packages = job.dropped_packages,
                   .dropped_files = job.dropped_files,
                   .dropped_variables = job.dropped_variables};
  if (reduces_tests()) {
    for (const size_t place : job.tests) result.tests.push_back(tests_[place]);
    result.launcher = pytest_command(job.tests);
    result.from = static_cast<int>(tests_.size());
    result.to = static_cast<int>(job.tests.size());
    return result;
  }
  result.script = job.files.front().second;
  result.modules.insert(job.files.begin() + 1, job.files.end());
  for (const auto& [name, text] : original_.files) {
    if (name != job.files.front().first && !result.modules.contains(name))
      result.dropped_modules.push_back(name);
  }
  result.launcher = settings_.launcher;
  if (job.has_arguments) result.arguments = settings_.arguments;
  result.from = count_lines(original_);
  result.to = count_lines(job);
  return result;
}

}  // namespace crashbisect::engine

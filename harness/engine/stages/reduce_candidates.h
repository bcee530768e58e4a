// The versions of a job that `reduce` tries: what they hold, which comes next, and how each is run.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "engine/stages/stage.h"

namespace crashbisect::engine {

struct JobVersion {
  std::vector<std::pair<std::string, std::string>> files{};  // name and text; the script comes first
  std::vector<size_t> tests{};                               // places in the list that pytest collected
  bool has_arguments = true;
  std::vector<std::string> dropped_packages{};
  std::vector<std::string> dropped_files{};
  std::vector<std::string> dropped_variables{};
};

struct Candidate {
  // Names the change, so that a rejected one isn't proposed again. See embedded/smaller_scripts.py.
  std::string key{};
  JobVersion job{};

  // It deletes nothing, but the crash may now come in a function of another name.
  [[nodiscard]] bool moves_code() const { return key.starts_with('>'); }
};

enum class ReducePass {
  coarse,        // deletes many statements or tests at once, and gives a candidate few trials
  fine,          // tries each deletion again by itself, with more trials; repeated until none succeeds
  surroundings,  // drops arguments, variables, files and packages
};

// Forgets the deletions among `rejected`, and has the later ones proposed one by one.
void retry_deletions_singly(std::vector<std::string>& rejected);

// What it needs from the job's Python it asks for through `conclusion`.
class CandidateSource {
 public:
  CandidateSource(const StageInput& input, Conclusion& conclusion)
      : plan_(input.plan),
        settings_(plan_.settings.reduce),
        history_(input.history),
        conclusion_(conclusion) {}

  // Reads the job. False while it waits for a lookup, or if there is a `failure`.
  bool load();
  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] const JobVersion& original() const { return original_; }
  [[nodiscard]] bool reduces_tests() const { return settings_.script.empty(); }

  // Each is the one to try if those before it are rejected. Empty if the pass is over, unset while it waits.
  std::optional<std::vector<Candidate>> candidates(const JobVersion& job, ReducePass pass,
                                                   const std::vector<std::string>& rejected);

  // Keys that count as rejected from the start: the statements and the test in the crash's stack are needed.
  [[nodiscard]] std::vector<std::string> keys_of_stack(const Event& crash) const;

  // The trial that runs `job` at this point.
  [[nodiscard]] TrialSpec spec_for(const JobVersion& job, Point point, const Conditions& conditions) const;
  // All of the result but its counts of trials.
  [[nodiscard]] Reduction describe(const JobVersion& job) const;

 private:
  // The fields that an embedded script prints.
  std::optional<std::vector<std::string>> ask(const std::string& script, std::vector<std::string> input);
  [[nodiscard]] std::vector<Candidate> fewer_tests(const JobVersion& job,
                                                   const std::vector<std::string>& rejected) const;
  std::optional<std::vector<Candidate>> smaller_scripts(const JobVersion& job,
                                                        const std::vector<std::string>& rejected);
  std::optional<std::vector<Candidate>> fewer_surroundings(const JobVersion& job);
  [[nodiscard]] std::vector<std::string> pytest_command(const std::vector<size_t>& tests) const;
  [[nodiscard]] size_t page_size() const;

  const Plan& plan_;
  const ReduceSettings& settings_;
  const TrialHistory& history_;
  Conclusion& conclusion_;
  JobVersion original_;
  std::vector<std::string> pytest_;  // its command, without the tests
  std::vector<std::string> tests_;
  std::vector<size_t> file_of_;     // for each test: the place of its file's first
  std::vector<int> tests_in_file_;  // by that place
  std::string failure_;
};

}  // namespace crashbisect::engine

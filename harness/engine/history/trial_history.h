// A run's trials in memory: judged, grouped by point and conditions, and counted in launch order.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "model/lookup.h"
#include "model/summary.h"
#include "model/trial.h"

namespace crashbisect::engine {

// One way in which trials have ended.
struct OutcomeClass {
  Event event{};          // without `threads`
  bool expected = false;  // it meets the recipe's `expect`
  bool fell_back = false;
  bool tentative = false;
  std::int64_t example = 0;    // the first trial that ended so
  int index = 0;               // among the history's classes
  bool job_succeeded = false;  // it exited 0 or lasted its time, even if a child crashed
  size_t threads = 0;
  std::vector<std::string> skipped_tests{};  // as in Observation
  std::vector<PythonFrame> tests{};          // the test functions on any thread's stack
  std::string thread_error{};                // as in Observation
};

struct CountedTrial {
  int outcome_class = 0;
  float seconds = 0;
  bool overlapped_a_build = false;
  std::int64_t id = 0;
};

struct ClassCount {
  int trials = 0;
  int overlapped_a_build = 0;
  std::map<std::string, int> nodes{};
};

struct PointHistory {
  TrialSpec spec{};
  // Crashes end sooner than passes, and hangs later, so a trial counts only once all that were launched
  // before it at this point have ended. Until then it waits in `pending`, beside those still running.
  std::vector<CountedTrial> counted{};
  std::map<std::int64_t, std::optional<CountedTrial>> pending{};
  std::map<int, ClassCount> classes{};
  double seconds = 0;
  bool hang_confirmed = false;  // a trial hung here although it had all the time it could be given
  int overruns = 0;             // how many trials ran into a tentative limit
  std::int64_t last_launch = 0;
  std::set<SideEffect> effects{};  // of all its trials
  bool was_refused = false;        // one of them was stopped before it did harm

  // Whether its trials ran the user's job, rather than a guarded or reduced one.
  [[nodiscard]] bool runs_the_job() const {
    return !spec.conditions.heap_guarded && !spec.conditions.isolated && spec.workload == WorkloadEdit{};
  }
  // Whether every trial was stopped early, so that nobody knows if the job hangs or only waits.
  [[nodiscard]] bool only_overran() const {
    return overruns > 0 && !hang_confirmed && std::cmp_equal(overruns, counted.size());
  }
};

class TrialHistory {
 public:
  explicit TrialHistory(Expectation expectation) : expectation_(std::move(expectation)) {}

  // Entries never move, and new ones come last.
  [[nodiscard]] const std::deque<PointHistory>& entries() const { return entries_; }
  [[nodiscard]] const PointHistory* find(const TrialSpec& spec) const;
  [[nodiscard]] const std::vector<OutcomeClass>& classes() const { return classes_; }
  [[nodiscard]] int finished() const { return finished_; }
  [[nodiscard]] std::int64_t last_launch() const { return last_id_; }
  [[nodiscard]] double slowest_pass() const { return slowest_pass_; }
  // The longest trial that ended by itself, in whatever way.
  [[nodiscard]] double slowest_ending() const { return slowest_ending_; }
  [[nodiscard]] std::optional<double> mean_seconds() const;

  // Returns the new trial's id.
  std::int64_t launch(const TrialSpec& spec);
  // For a trial that was cancelled or lost.
  void forget(const TrialSpec& spec, std::int64_t id);
  // For a trial that was launched, or is read back from the store.
  void record(const TrialRecord& trial, Event event);

  // What the run has learnt besides its trials.
  std::map<Point, Lock> locks;  // by the axes that shape an environment
  std::map<Lookup, LookupResult> lookups;
  std::optional<Conditions> amplifier;
  std::vector<std::pair<TrialSpec, Explanation>> explanations;  // of the trials that brought one

 private:
  PointHistory& entry_for(const TrialSpec& spec);
  int class_for(const TrialRecord& trial, Event event);
  static void count_prefix(PointHistory& entry);

  Expectation expectation_;
  std::deque<PointHistory> entries_;
  std::map<TrialSpec, size_t> entry_index_;
  // The same by the digest of each workload edit, which is all that the store has of one that holds a secret.
  std::map<TrialSpec, size_t> digest_index_;
  std::vector<OutcomeClass> classes_;
  std::map<std::tuple<Outcome, std::string, bool, bool, bool, bool, std::vector<std::string>, std::string>,
           int>
      class_index_;
  std::set<std::string> confirmed_hangs_;  // signatures
  std::int64_t last_id_ = 0;
  int finished_ = 0;
  int timed_ = 0;
  double seconds_ = 0;
  double slowest_pass_ = 0;
  double slowest_ending_ = 0;
};

// What a stored trial's evidence shows.
Event event_of(const TrialRecord& trial);

}  // namespace crashbisect::engine

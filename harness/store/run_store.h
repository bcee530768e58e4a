// One run's database: its plan, locks and trials. Each write is durable once the call returns.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/files.h"
#include "model/lookup.h"
#include "model/summary.h"
#include "model/trial.h"

namespace SQLite {
class Database;
class Statement;
}  // namespace SQLite

namespace crashbisect::store {

inline constexpr int store_format = 2;
inline constexpr std::string_view store_file_name = "run.db";

class RunStore {
 public:
  // Makes RESULTS/ID, which appears whole or not at all.
  static RunStore create(const fs::path& results, const Plan& plan,
                         const std::map<std::string, std::string>& files);
  // Throws UserError for a database of a newer format.
  static RunStore open(const fs::path& folder);
  RunStore(RunStore&&) noexcept;
  ~RunStore();

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  // Claims the run for this process until the store is destroyed. False if another process has it.
  // Brings a database of format 1 up to date; until then it is read as it is.
  [[nodiscard]] bool claim();
  [[nodiscard]] bool claimed_elsewhere() const;

  [[nodiscard]] Plan plan() const;
  void save_plan(const Plan& plan);
  [[nodiscard]] std::map<std::string, std::string> files() const;

  void add_trial(const TrialRecord& trial);
  void for_each_trial(const std::function<void(const TrialRecord&)>& visit) const;
  [[nodiscard]] Observation observation(std::int64_t id) const;
  [[nodiscard]] int trial_count() const;

  // Keyed by the axes that shape an environment.
  void save_lock(const Point& point, const Lock& lock);
  [[nodiscard]] std::map<Point, Lock> locks() const;

  void save_lookup(const Lookup& lookup, const LookupResult& result);
  [[nodiscard]] std::map<Lookup, LookupResult> lookups() const;

  // Each is kept once, in the order they came.
  void add_note(const Note& note);
  [[nodiscard]] std::vector<Note> notes() const;
  void add_stand_in(const std::string& text);
  [[nodiscard]] std::vector<std::string> stand_ins() const;

  // The time spent on the run so far.
  void save_seconds(double seconds);
  [[nodiscard]] double seconds() const;

  // Small named values, such as decisions that a resumed run must not make again.
  void set_value(const std::string& key, const std::string& value);
  [[nodiscard]] std::optional<std::string> value(const std::string& key) const;

  // There is none while the run is going on, or after it was killed.
  void save_summary(const std::optional<Summary>& summary);
  [[nodiscard]] std::optional<Summary> summary() const;

 private:
  RunStore(fs::path folder, int flags);
  template <typename Action>
  auto guarded(Action action) const;

  void add_remark(const char* topic, const std::string& text);
  [[nodiscard]] std::vector<std::string> remarks(const char* topic) const;

  fs::path folder_;
  std::optional<FileLock> claim_;
  std::unique_ptr<SQLite::Database> database_;
  std::unique_ptr<SQLite::Statement> insert_trial_;
};

}  // namespace crashbisect::store

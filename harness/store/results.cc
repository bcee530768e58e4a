#include "store/results.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/error.h"
#include "base/process.h"
#include "base/text.h"
#include "store/run_store.h"

namespace crashbisect::store {
namespace {

bool holds_run(const fs::path& folder) {
  std::error_code ignored;
  return fs::is_regular_file(folder / store_file_name, ignored);
}

}  // namespace

fs::path default_results_folder() { return variable("CRASHBISECT_RESULTS").value_or("crashbisect-results"); }

std::string new_run_id() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  std::tm parts{};
  gmtime_r(&now.tv_sec, &parts);
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", &parts);
  // The fraction of the second, in 65,536ths. Processes that were started together can share even that.
  return fmt::format("{}-{:04x}{:02x}", stamp.data(), now.tv_nsec * 65536 / 1'000'000'000, getpid() % 256);
}

std::vector<std::string> run_ids(const fs::path& results) {
  std::vector<std::string> ids;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(results, ignored)) {
    if (holds_run(entry.path())) ids.push_back(entry.path().filename().string());
  }
  std::ranges::sort(ids);
  return ids;
}

fs::path find_run(const fs::path& results, const std::string& run) {
  if (!run.empty() && holds_run(results / run)) return results / run;
  if (!run.empty() && holds_run(run)) return run;
  const std::vector<std::string> ids = run_ids(results);
  if (ids.empty()) {
    throw UserError(fmt::format("there is no run in {}; --results names another folder", results.string()));
  }
  if (run.empty() || run == "latest") return results / ids.back();
  std::vector<std::string> matches;
  std::ranges::copy_if(ids, std::back_inserter(matches),
                       [&](const std::string& id) { return contains(id, run); });
  if (matches.size() == 1) return results / matches.front();
  if (matches.empty()) {
    throw UserError(fmt::format("there is no run '{}' in {}{}; crashbisect list shows the runs", run,
                                results.string(), did_you_mean(run, ids)));
  }
  throw UserError(fmt::format("'{}' fits several runs: {}", run, join(matches, ", ")));
}

}  // namespace crashbisect::store

#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "trial/machine.h"
#include "trial/worker/resources.h"
#include "trial/worker/supervisor.h"

namespace crashbisect::trial {
namespace {

std::vector<std::string*> markable_texts(Launch& request) {
  std::vector<std::string*> texts{&request.cwd};
  for (std::string& word : request.argv) texts.push_back(&word);
  for (std::string& word : request.reset) texts.push_back(&word);
  for (auto& [name, value] : request.variables) texts.push_back(&value);
  return texts;
}

bool has_mark(Launch& request, std::string_view mark) {
  for (const std::string* text : markable_texts(request)) {
    if (contains(*text, mark)) return true;
  }
  return false;
}

void replace_mark(Launch& request, std::string_view mark, const std::string& value) {
  for (std::string* text : markable_texts(request)) {
    if (contains(*text, mark)) *text = replace_all(*text, mark, value);
  }
}

bool needs_folder(Launch& request) {
  return request.cwd.empty() || request.private_home || !request.files.empty() ||
         !request.written_files.empty() || !request.inputs.empty() || has_mark(request, trial_dir_mark);
}

void move_into(const TrialFolder& folder, Launch& request) {
  replace_mark(request, trial_dir_mark, folder.work());
  if (request.cwd.empty()) request.cwd = folder.work();
  if (!request.private_home) return;
  request.variables["HOME"] = folder.home();
  request.variables["TMPDIR"] = folder.temporary();
}

void set_user_variables(const Account& account, Launch& request) {
  request.variables["USER"] = request.variables["LOGNAME"] = account.name;
  if (!request.private_home) request.variables["HOME"] = account.home;
}

std::string how_it_ended(const Observation& seen) {
  if (seen.ending == Ending::exited) return "exited with " + std::to_string(seen.exit_code);
  if (seen.ending == Ending::signaled) return "died of " + signal_name(seen.signal);
  return "was still running after " + format_duration(seen.seconds);
}

// Runs as our own user, since it must clean up after trials of any user. Returns an observation if it fails.
std::optional<Observation> run_reset(const Launch& request, WorkerState& worker) {
  const Launch reset{.argv = request.reset,
                     .variables = request.variables,
                     .cwd = request.cwd,
                     // The trial's own limit may be one learnt from trials far shorter than a reset.
                     .timeout = request.timeout > 0 ? std::max(request.timeout, 600.0) : 0,
                     .trace = false};
  Observation seen = supervise(reset, Confinement(), worker);
  if (seen.ending == Ending::exited && seen.exit_code == 0) return std::nullopt;
  if (seen.ending == Ending::cancelled || seen.ending == Ending::lost) return seen;
  std::string reason = "the reset command " + how_it_ended(seen);
  if (!trim(seen.errors).empty()) reason += ": " + std::string(trim(last_lines(seen.errors, 3)));
  return Observation{
      .ending = Ending::unsupported, .output = seen.output, .errors = seen.errors, .reason = reason};
}

Observation run_workload(Launch& request, const Confinement& confinement, WorkerState& worker) {
  std::string obstacle;
  if (request.trace) {
    static const std::optional<std::string> known_obstacle = tracing_obstacle();
    request.trace = !known_obstacle;
    obstacle = known_obstacle.value_or("");
  }
  try {
    Observation seen = supervise(request, confinement, worker);
    if (seen.reason.empty()) seen.reason = obstacle;
    return seen;
  } catch (const Error& error) {
    const auto program = find_program(request.argv[0], request.variables["PATH"]);
    if (confinement.is_plain() || !program || access(program->c_str(), X_OK) != 0) throw;
    const auto& account = confinement.account();
    throw UnsupportedTrial((account ? "as user '" + account->name + "', " : "under these limits, ") +
                           error.what());
  }
}

Observation prepare_and_run(Launch& request, WorkerState& worker) {
  if (request.argv.empty()) throw Error("the trial has no command");
  const Confinement confinement(request);
  const std::optional<Account>& account = confinement.account();

  std::optional<PortClaim> port;
  if (has_mark(request, port_mark)) replace_mark(request, port_mark, std::to_string(port.emplace().port()));
  std::optional<TrialFolder> folder;
  if (needs_folder(request)) move_into(folder.emplace(request, account), request);
  if (access(request.cwd.c_str(), X_OK) != 0) throw_errno("cannot enter the folder " + request.cwd);

  if (!request.reset.empty()) {
    if (auto failure = run_reset(request, worker)) return std::move(*failure);
  }
  if (account) set_user_variables(*account, request);
  if (account && folder) folder->give_to(*account);
  return run_workload(request, confinement, worker);
}

}  // namespace

Observation run_requested_trial(Launch request, WorkerState& worker) {
  Observation seen;
  try {
    seen = prepare_and_run(request, worker);
  } catch (const UnsupportedTrial& error) {
    seen = {.ending = Ending::unsupported, .reason = valid_utf8(error.what())};
  } catch (const std::exception& error) {
    seen = {.ending = Ending::failed, .reason = valid_utf8(error.what())};
  }
  seen.id = request.id;
  seen.node = node_name();
  return seen;
}

}  // namespace crashbisect::trial

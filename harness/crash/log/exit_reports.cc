// The part of DeathCollector that reads what shells, launchers and the kernel say of another process.
#include <algorithm>
#include <string>
#include <string_view>

#include "crash/log/deaths.h"

namespace crashbisect::crash {
namespace {

// These handlers report a fault and then call abort, so the parent sees SIGABRT.
bool aborts_after_reporting(const Death& death) {
  return death.dialects.contains("JVM") || death.dialects.contains("TensorFlow") ||
         death.dialects.contains("Go");
}

// These lines can come before the dying process has finished its own.
bool may_precede_the_end(std::string_view dialect) {
  return dialect == "DataLoader" || dialect == "kernel" || dialect == "signal handler" ||
         dialect == "Paddle" || dialect == "valgrind";
}

}  // namespace

// Pids are compared only within a dialect: a shell may name a wrapper's, and the kernel those outside a
// container.
bool DeathCollector::is_of_another_process(const Open& death, const RuleMatch& match) {
  const auto earlier = death.pid_by_dialect.find(match.dialect);
  return earlier != death.pid_by_dialect.end() && !match["pid"].empty() && earlier->second != match["pid"];
}

// A parent's line has another prefix than the child's, and may come much later.
DeathCollector::Open* DeathCollector::subject_of(const RuleMatch& match, const std::string& signal) {
  const std::string pid = match["pid"];
  if (Open* own = dying_of(signal); own != nullptr && !is_of_another_process(*own, match)) return own;
  Open* latest = nullptr;
  for (auto entry = deaths_.rbegin(); entry != deaths_.rend(); ++entry) {
    Open& death = entry->second;
    if (death.proof == Proof::none || death.event.kind == Outcome::error) continue;
    const bool own_abort = signal == "SIGABRT" && aborts_after_reporting(death);
    if (!(own_abort || can_end_by(death, signal)) || is_of_another_process(death, match)) continue;
    if (match.dialect == "shell" && death.dialects.contains("shell")) continue;
    if (pid.empty() || death.pid == pid) return &death;
    if (latest == nullptr) latest = &death;
  }
  return latest;
}

void DeathCollector::on_exit_report(const RuleMatch& match, Proof proof) {
  const std::string signal = match.signal();
  if (signal.empty()) return;
  Open* death = subject_of(match, signal);
  if (death == nullptr) death = &start_death(signal, Proof::none);
  confirm(*death, aborts_after_reporting(*death) ? death->event.signal : signal, proof);
  touch(*death, match);
  if (death->event.message.empty()) death->event.message = match["message"];
  if (!death->event.fault) note_address(*death, match);
  if (!match["module"].empty() && death->event.native_frames.empty()) {
    death->event.native_frames.push_back({.module = match["module"]});
  }
  if (!may_precede_the_end(match.dialect)) death->reported_by_parent = true;
  // A weak report opens no stack in a trial, where the lines after it may be any process's.
  const bool stack_follows =
      match.dialect == "valgrind" || (match.dialect == "signal handler" && origin_ == LogOrigin::pasted);
  if (stack_follows && death == stream_->death && death->event.native_frames.empty()) {
    stream_->stack_dialect = match.dialect;
    stream_->sink = Sink::faulting;
  }
}

void DeathCollector::on_out_of_memory(const RuleMatch& match) {
  const auto found = std::find_if(deaths_.rbegin(), deaths_.rend(), [&](const auto& entry) {
    return entry.second.event.signal == "SIGKILL" && !is_of_another_process(entry.second, match);
  });
  const bool by_kill = match.dialect != "sanitizer";
  Open& death =
      by_kill && found != deaths_.rend() ? found->second : start_death(by_kill ? "SIGKILL" : "", Proof::firm);
  if (death.event.kind != Outcome::oom) death.event.message = message_of(match);
  death.event.kind = Outcome::oom;
  death.proof = Proof::firm;
  touch(death, match);
  stream_->in_traceback = false;
}

}  // namespace crashbisect::crash

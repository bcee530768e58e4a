// The part of DeathCollector that reads what shells, launchers and the kernel say of another process.
#include <algorithm>

#include "crash/log/deaths.h"

namespace crashbisect::crash {

// A parent's line has another prefix than the child's, and may come much later.
void DeathCollector::on_exit_report(const RuleMatch& match) {
  const std::string signal = match.signal();
  if (signal.empty()) return;
  const std::string dialect(match.rule->dialect);
  const Proof proof = match.rule->mark == Mark::exit_report ? Proof::firm : Proof::weak;
  const auto is_the_one = [&](const auto& entry) {
    const Open& death = entry.second;
    if (death.proof == Proof::none || death.event.kind == Outcome::error || !can_end_by(death, signal))
      return false;
    return dialect != "shell" || !death.dialects.contains(dialect);
  };
  Open* death = dying_of(signal);
  if (death == nullptr) {
    const auto found = std::find_if(deaths_.rbegin(), deaths_.rend(), is_the_one);
    death = found != deaths_.rend() ? &found->second : &start_death(signal, Proof::none);
  }
  confirm(*death, signal, proof);
  touch(*death, match);
  // DataLoader's and the kernel's lines can come before the dying process has finished its own.
  death->reported_by_parent = death->reported_by_parent || (dialect != "DataLoader" && dialect != "kernel");
  if (death->event.message.empty()) death->event.message = match["message"];
  if (!death->event.fault) note_address(*death, match);
  if (!match["module"].empty() && death->event.native_frames.empty()) {
    death->event.native_frames.push_back({.module = match["module"]});
  }
  // If this line ends a traceback, that was the parent's.
  stream_->in_traceback = false;
}

void DeathCollector::on_out_of_memory(const RuleMatch& match) {
  const auto found = std::find_if(deaths_.rbegin(), deaths_.rend(),
                                  [](const auto& entry) { return entry.second.event.signal == "SIGKILL"; });
  const bool by_kill = match.rule->dialect != "sanitizer";
  Open& death =
      by_kill && found != deaths_.rend() ? found->second : start_death(by_kill ? "SIGKILL" : "", Proof::firm);
  if (death.event.kind != Outcome::oom) death.event.message = message_of(match);
  death.event.kind = Outcome::oom;
  death.proof = Proof::firm;
  touch(death, match);
  stream_->in_traceback = false;
}

void DeathCollector::on_statement(const RuleMatch& match, Outcome kind) {
  Open& death = start(kind, Proof::weak);
  death.event.message = message_of(match);
  death.vanished = match.rule->mark == Mark::vanished;
  touch(death, match);
  if (death.vanished) stream_->in_traceback = false;
}

}  // namespace crashbisect::crash
